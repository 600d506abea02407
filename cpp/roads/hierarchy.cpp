#include "roads/hierarchy.h"

#include <algorithm>
#include <functional>
#include <queue>

namespace shunlu {
namespace {

// A witness search that gives up early only costs a needless shortcut.
constexpr int kMaxSettled = 200;

struct Edge {
  Index vertex;
  uint32_t hops;
  Cost cost;
};

struct Shortcut {
  Index from;
  Edge edge;
};

class Contractor {
 public:
  explicit Contractor(const Graph& graph)
      : out_(graph.size()),
        in_(graph.size()),
        level_(graph.size()),
        best_(graph.size(), Cost::unreachable()),
        to_beat_(graph.size()) {
    for (Index v = 0; v < graph.size(); ++v)
      for (const Arc& arc : graph[v])
        if (arc.vertex != v) connect({v, {arc.vertex, 1, arc.cost()}});
  }

  // Lower is contracted sooner. It leaves in `shortcuts_` what contracting `v` would add.
  double priority(Index v) {
    shortcuts_.clear();
    for (const Edge& in : in_[v]) find_shortcuts(in, v);
    double hops_removed = 1, hops_added = 0;
    for (const Edge& edge : in_[v]) hops_removed += edge.hops;
    for (const Edge& edge : out_[v]) hops_removed += edge.hops;
    for (const Shortcut& shortcut : shortcuts_) hops_added += shortcut.edge.hops;
    const double edges_removed = 1.0 + in_[v].size() + out_[v].size();
    return 0.25 * level_[v] + shortcuts_.size() / edges_removed + hops_added / hops_removed;
  }

  // Must follow `priority(v)`.
  void contract(Index v, Hierarchy& hierarchy) {
    detach(v, out_, in_, hierarchy.up_out[v]);
    detach(v, in_, out_, hierarchy.up_in[v]);
    for (const Shortcut& shortcut : shortcuts_) connect(shortcut);
  }

 private:
  using Edges = Vector<Vector<Edge>>;

  static auto find(Vector<Edge>& edges, Index vertex) {
    return std::find_if(edges.begin(), edges.end(),
                        [&](const Edge& edge) { return edge.vertex == vertex; });
  }

  static void add_or_improve(Vector<Edge>& edges, Edge edge) {
    const auto known = find(edges, edge.vertex);
    if (known == edges.end()) {
      edges.push_back(edge);
    } else if (edge.cost < known->cost) {
      *known = edge;
    }
  }

  void connect(const Shortcut& arc) {
    add_or_improve(out_[arc.from], arc.edge);
    add_or_improve(in_[arc.edge.vertex], {arc.from, arc.edge.hops, arc.edge.cost});
  }

  void detach(Index v, Edges& own, Edges& mirrored, Vector<Arc>& upward) {
    for (const Edge& edge : own[v]) {
      upward.emplace_back(edge.vertex, edge.cost);
      mirrored[edge.vertex].erase(find(mirrored[edge.vertex], v));
      level_[edge.vertex] = std::max(level_[edge.vertex], level_[v] + 1);
    }
    own[v] = {};
  }

  // Looks for ways round `v` from one of its predecessors, and bridges those that have none.
  void find_shortcuts(const Edge& in, Index v) {
    Cost limit{};
    int open = 0;
    for (const Edge& out : out_[v]) {
      if (out.vertex == in.vertex) continue;
      to_beat_[out.vertex] = in.cost + out.cost;
      limit = std::max(limit, in.cost + out.cost);
      ++open;
    }
    reach(in.vertex, Cost());
    for (int settled = 0; open > 0 && settled < kMaxSettled && !heap_.empty();) {
      std::pop_heap(heap_.begin(), heap_.end(), Later());
      const auto [cost, u] = heap_.back();
      heap_.pop_back();
      if (best_[u] < cost) continue;
      ++settled;
      for (const Edge& edge : out_[u]) {
        const Cost through = cost + edge.cost;
        if (limit < through || edge.vertex == v || best_[edge.vertex] <= through) continue;
        reach(edge.vertex, through);
        if (through <= to_beat_[edge.vertex]) {
          to_beat_[edge.vertex] = Cost();
          --open;
        }
      }
    }
    for (const Edge& out : out_[v]) {
      if (Cost() < to_beat_[out.vertex])
        shortcuts_.push_back({in.vertex, {out.vertex, in.hops + out.hops, in.cost + out.cost}});
      to_beat_[out.vertex] = Cost();
    }
    for (const Index u : touched_) best_[u] = Cost::unreachable();
    touched_.clear();
    heap_.clear();
  }

  void reach(Index v, Cost cost) {
    best_[v] = cost;
    touched_.push_back(v);
    heap_.push_back({cost, v});
    std::push_heap(heap_.begin(), heap_.end(), Later());
  }

  struct Queued {
    Cost cost;
    Index vertex;
  };
  struct Later {
    bool operator()(const Queued& a, const Queued& b) const { return b.cost < a.cost; }
  };

  Edges out_, in_;
  Vector<uint32_t> level_;
  Vector<Shortcut> shortcuts_;
  Vector<Cost> best_, to_beat_;
  Vector<Index> touched_;
  Vector<Queued> heap_;
};

// Vertices of one depth do not depend on each other, so they can go in the order of memory.
void sort_by_depth(Hierarchy& hierarchy) {
  Vector<uint32_t> depth(hierarchy.top_down.size());
  for (const Index v : hierarchy.top_down)
    for (const Graph* up : {&hierarchy.up_out, &hierarchy.up_in})
      for (const Arc& arc : (*up)[v]) depth[v] = std::max(depth[v], depth[arc.vertex] + 1);
  std::sort(hierarchy.top_down.begin(), hierarchy.top_down.end(),
            [&](Index a, Index b) { return std::tie(depth[a], a) < std::tie(depth[b], b); });
}

}  // namespace

Hierarchy contract(const Graph& graph) {
  Contractor contractor(graph);
  using Ranked = std::pair<double, Index>;
  std::priority_queue<Ranked, Vector<Ranked>, std::greater<>> queue;
  for (Index v = 0; v < graph.size(); ++v) queue.emplace(contractor.priority(v), v);

  Hierarchy hierarchy{Graph(graph.size()), Graph(graph.size()), {}};
  while (!queue.empty()) {
    const Index v = queue.top().second;
    queue.pop();
    // Priorities go stale as neighbours are contracted; each is renewed when its turn comes.
    const double priority = contractor.priority(v);
    if (!queue.empty() && priority > queue.top().first) {
      queue.emplace(priority, v);
      continue;
    }
    contractor.contract(v, hierarchy);
    hierarchy.top_down.push_back(v);
  }
  std::reverse(hierarchy.top_down.begin(), hierarchy.top_down.end());
  sort_by_depth(hierarchy);
  return hierarchy;
}

}  // namespace shunlu
