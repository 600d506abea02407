#include "roads/partition.h"

#include <algorithm>
#include <numeric>

namespace shunlu {
namespace {

// Smaller leaves give tighter bounds, but each has a fixed cost in a sweep.
constexpr size_t kMaxLeafJunctions = 96;
constexpr double kHeadingsDeg[] = {0, 45, 90, 135};
// The first and the last quarter along a heading are the sources and the sinks.
constexpr size_t kTerminalOneIn = 4;

// Its edges name junctions by their position in `junctions`.
struct Subgraph {
  Vector<Index> junctions;
  Vector<Edge> edges;
};

struct Cut {
  Vector<bool> is_far;  // by junction
  double score;         // lower is better
};

// Dinic's algorithm, with units of flow.
class MinCut {
 public:
  explicit MinCut(const Subgraph& graph)
      : starts_(graph.junctions.size() + 1), whole_(2 * graph.edges.size()) {
    for (const Edge& edge : graph.edges)
      for (const Index end : edge.ends) ++starts_[end + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    next_ = starts_;
    for (const auto& [ends, capacity] : graph.edges) {
      const Index there = next_[ends[0]]++, back = next_[ends[1]]++;
      whole_[there] = {ends[1], back, capacity};
      whole_[back] = {ends[0], there, capacity};
    }
  }

  Cut between(Span<Index> sources, Span<Index> sinks) {
    const size_t count = starts_.size() - 1;
    arcs_ = whole_;
    is_sink_.assign(count, false);
    for (const Index sink : sinks) is_sink_[sink] = true;
    first_levels_.assign(count, kNone);
    for (const Index source : sources) first_levels_[source] = 0;
    // Only the sources that touch another junction can send anything.
    Vector<Index> outer;
    for (const Index source : sources)
      if (std::any_of(arcs_.data() + starts_[source], arcs_.data() + starts_[source + 1],
                      [&](const Residual& arc) { return first_levels_[arc.head] != 0; }))
        outer.push_back(source);

    size_t flow = 0;
    while (find_levels(outer)) {
      next_ = starts_;
      for (const Index source : outer)
        while (augment(source)) ++flow;
    }
    Cut cut{Vector<bool>(count), 0};
    size_t far_count = 0;
    for (size_t i = 0; i < count; ++i) far_count += cut.is_far[i] = levels_[i] == kNone;
    // A planar graph's cuts grow with the root of its size.
    cut.score = (flow + 0.5) / std::sqrt(std::min(far_count, count - far_count));
    return cut;
  }

 private:
  struct Residual {
    Index head, reverse;
    uint32_t capacity;
  };

  // Says whether a sink can still be reached.
  bool find_levels(const Vector<Index>& sources) {
    levels_ = first_levels_;
    queue_ = sources;
    bool reaches_sink = false;
    for (size_t i = 0; i < queue_.size(); ++i) {
      const Index at = queue_[i];
      reaches_sink |= is_sink_[at];
      if (is_sink_[at]) continue;
      for (Index arc = starts_[at]; arc < starts_[at + 1]; ++arc) {
        if (arcs_[arc].capacity == 0 || levels_[arcs_[arc].head] != kNone) continue;
        levels_[arcs_[arc].head] = levels_[at] + 1;
        queue_.push_back(arcs_[arc].head);
      }
    }
    return reaches_sink;
  }

  bool augment(Index source) {
    path_.assign(1, source);
    while (!is_sink_[path_.back()]) {
      const Index at = path_.back();
      if (next_[at] == starts_[at + 1]) {
        path_.pop_back();
        if (path_.empty()) return false;
        ++next_[path_.back()];
      } else if (const Residual& arc = arcs_[next_[at]];
                 arc.capacity > 0 && levels_[arc.head] == levels_[at] + 1) {
        path_.push_back(arc.head);
      } else {
        ++next_[at];
      }
    }
    path_.pop_back();
    for (const Index at : path_) {
      --arcs_[next_[at]].capacity;
      ++arcs_[arcs_[next_[at]].reverse].capacity;
    }
    return true;
  }

  Vector<Index> starts_, next_, first_levels_, levels_, queue_, path_;
  Vector<Residual> whole_, arcs_;
  Vector<uint8_t> is_sink_;
};

Cut best_cut(const Vector<Point>& points, const Subgraph& graph) {
  const size_t count = graph.junctions.size(), terminals = count / kTerminalOneIn;
  const LatLng place = to_lat_lng(points[graph.junctions[count / 2]]);
  MinCut min_cut(graph);
  Cut best{{}, INFINITY};
  Vector<double> along_m(count);
  Vector<Index> order(count);
  for (const double heading_deg : kHeadingsDeg) {
    const Point direction = direction_at(place, heading_deg);
    for (size_t i = 0; i < count; ++i) along_m[i] = dot(points[graph.junctions[i]], direction);
    const auto is_before = [&](Index a, Index b) { return along_m[a] < along_m[b]; };
    std::iota(order.begin(), order.end(), 0);
    std::nth_element(order.begin(), order.begin() + terminals, order.end(), is_before);
    std::nth_element(order.begin() + terminals, order.end() - terminals, order.end(), is_before);
    Cut cut = min_cut.between({order.data(), terminals}, {&order[count - terminals], terminals});
    if (cut.score < best.score) best = std::move(cut);
  }
  return best;
}

Subgraph part_of(const Subgraph& graph, const Vector<bool>& flags, bool flag) {
  Subgraph part;
  Vector<Index> position(graph.junctions.size());
  for (size_t i = 0; i < position.size(); ++i) {
    position[i] = static_cast<Index>(part.junctions.size());
    if (flags[i] == flag) part.junctions.push_back(graph.junctions[i]);
  }
  for (const auto& [ends, capacity] : graph.edges)
    if (flags[ends[0]] == flag && flags[ends[1]] == flag)
      part.edges.push_back({{position[ends[0]], position[ends[1]]}, capacity});
  return part;
}

void divide(const Vector<Point>& points, const Subgraph& graph, Index parent, Partition& result) {
  const auto cell = static_cast<Index>(result.parents.size());
  result.parents.push_back(parent);
  if (graph.junctions.size() <= kMaxLeafJunctions) {
    for (const Index junction : graph.junctions) result.leaves[junction] = cell;
    return;
  }
  const Cut cut = best_cut(points, graph);
  for (const bool is_far : {false, true})
    divide(points, part_of(graph, cut.is_far, is_far), cell, result);
}

}  // namespace

Partition dissect(const Vector<Point>& junctions, Vector<Edge> edges) {
  Subgraph whole{Vector<Index>(junctions.size()), std::move(edges)};
  std::iota(whole.junctions.begin(), whole.junctions.end(), 0);
  Vector<bool> has_edge(junctions.size());
  for (const Edge& edge : whole.edges) has_edge[edge.ends[0]] = has_edge[edge.ends[1]] = true;

  Partition result{{}, Vector<Index>(junctions.size(), kNone)};
  divide(junctions, part_of(whole, has_edge, true), kNone, result);
  return result;
}

}  // namespace shunlu
