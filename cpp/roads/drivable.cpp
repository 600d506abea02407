#include "roads/drivable.h"

#include <algorithm>

namespace shunlu {
namespace {

constexpr size_t kLargeIslandSegments = 1000;

Graph reversed(const Graph& graph) {
  Graph back(graph.size());
  for (Index v = 0; v < graph.size(); ++v)
    for (const Turn turn : graph[v]) back[turn.vertex].push_back({v, turn.delay_ms});
  return back;
}

// Appends the unseen vertices that `root` reaches, each after all that it leads to.
void explore(const Graph& graph, Index root, Vector<bool>& seen, Vector<Index>& finished) {
  if (seen[root]) return;
  seen[root] = true;
  Vector<std::pair<Index, size_t>> stack{{root, 0}};
  while (!stack.empty()) {
    auto& [v, next] = stack.back();
    if (next == graph[v].size()) {
      finished.push_back(v);
      stack.pop_back();
    } else if (const Index w = graph[v][next++].vertex; !seen[w]) {
      seen[w] = true;
      stack.emplace_back(w, 0);
    }
  }
}

Vector<bool> reached_from(const Graph& graph, const Vector<Index>& roots) {
  Vector<bool> seen(graph.size());
  Vector<Index> finished;
  for (const Index root : roots) explore(graph, root, seen, finished);
  return seen;
}

// Finds strongly connected components by Kosaraju's algorithm, and a vertex of each main one.
Vector<Index> main_parts(const Graph& graph, const Graph& back, Span<uint8_t> ends_only) {
  Vector<bool> seen(graph.size()), assigned(graph.size());
  Vector<Index> finished, roots;
  for (Index v = 0; v < graph.size(); ++v) explore(graph, v, seen, finished);

  // A private estate may be larger than the public roads round it.
  Vector<std::pair<size_t, Index>> public_parts, private_parts;
  for (auto v = finished.rbegin(); v != finished.rend(); ++v) {
    Vector<Index> part;
    explore(back, *v, assigned, part);
    const bool is_ring = std::any_of(graph[*v].begin(), graph[*v].end(),
                                     [&](Turn turn) { return turn.vertex == *v; });
    if (part.size() < 2 && !is_ring) continue;
    const auto is_segment = [&](Index w) { return w < ends_only.size(); };
    const bool is_public = std::any_of(part.begin(), part.end(),
                                       [&](Index w) { return is_segment(w) && !ends_only[w]; });
    (is_public ? public_parts : private_parts)
        .emplace_back(std::count_if(part.begin(), part.end(), is_segment), *v);
  }
  const auto& parts = public_parts.empty() ? private_parts : public_parts;
  size_t largest = 1;
  for (const auto& part : parts) largest = std::max(largest, part.first);
  // Ties all stay: the two sides of a ring road with no junction are two parts of one size.
  for (const auto& [size, root] : parts)
    if (size >= std::min(largest, kLargeIslandSegments)) roots.push_back(root);
  return roots;
}

}  // namespace

Vector<bool> keep_drivable(TurnGraph& graph, Span<uint8_t> ends_only) {
  const Graph back = reversed(graph.turns);
  const auto roots = main_parts(graph.turns, back, ends_only);
  const auto entered = reached_from(graph.turns, roots), left = reached_from(back, roots);

  Vector<bool> drivable(ends_only.size());
  Vector<Index> starts, ends;
  for (Index v = 0; v < graph.turns.size(); ++v) {
    const Index segment = graph.segment_of[v];
    if (!entered[v] || !left[segment]) continue;
    drivable[segment] = true;
    starts.push_back(segment);
    ends.push_back(v);
  }

  const auto after_start = reached_from(graph.turns, starts), before_end = reached_from(back, ends);
  for (Index v = 0; v < graph.turns.size(); ++v) {
    auto& turns = graph.turns[v];
    const auto is_useless = [&](Turn turn) { return !after_start[v] || !before_end[turn.vertex]; };
    turns.erase(std::remove_if(turns.begin(), turns.end(), is_useless), turns.end());
  }
  return drivable;
}

}  // namespace shunlu
