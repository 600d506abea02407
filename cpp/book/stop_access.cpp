#include "book/stop_access.h"

namespace shunlu {
namespace {

// A dominating access is sought this many turns away.
constexpr int kMaxTurns = 3;

// Calls `on(vertex, access)`.
template <class Visitor>
void for_each_access(const Map& map, const Vector<EdgePosition>& stops, Side side, Visitor&& on) {
  for (size_t i = 0; i < stops.size(); ++i) {
    for_each_end(map, stops[i], side, [&](Index vertex, Cost offset) {
      // No route uses a vertex that has no cell.
      if (const Location at = map.locations[vertex]; at.cell != kNone)
        on(vertex, StopAccess{offset, at.cell, static_cast<Rank>(at.rank), static_cast<uint16_t>(i),
                              stops[i].is_plain()});
    });
  }
}

// Calls `on(vertex, cost)` along each path of a few turns, until that returns true.
template <class Visitor>
void for_each_onward(const Map& map, Index vertex, Cost so_far, int turns, Visitor&& on) {
  map.for_each_arc(vertex, [&](Index next, Cost cost) {
    if (!on(next, so_far + cost) && turns > 1)
      for_each_onward(map, next, so_far + cost, turns - 1, on);
  });
}

}  // namespace

Vector<StopAccess> accesses_of(const Map& map, const Vector<EdgePosition>& stops, Side side) {
  Vector<StopAccess> accesses;
  accesses.reserve(2 * stops.size());
  for_each_access(map, stops, side, [&](Index, StopAccess access) { accesses.push_back(access); });
  return accesses;
}

Vector<StopAccess> frontier_of(const Map& map, const Vector<EdgePosition>& stops,
                               const Cost* shares, Side side) {
  struct Node {
    Index vertex;
    bool is_dominated;
    StopAccess access;
  };
  Vector<Node> nodes;
  nodes.reserve(2 * stops.size());
  for_each_access(map, stops, side, [&](Index vertex, StopAccess access) {
    access.offset += shares[access.stop];
    nodes.push_back({vertex, false, access});
  });
  std::sort(nodes.begin(), nodes.end(),
            [](const Node& a, const Node& b) { return a.vertex < b.vertex; });

  // Calls `on(node)` for each of a vertex, and says whether it has any.
  const auto for_each_at = [&](Index vertex, auto&& on) {
    const auto first = std::partition_point(nodes.begin(), nodes.end(),
                                            [&](const Node& each) { return each.vertex < vertex; });
    auto node = first;
    for (; node != nodes.end() && node->vertex == vertex; ++node) on(*node);
    return node != first;
  };
  const auto compare = [&](const Node& better, Cost path, Node& worse) {
    const Cost by_better = better.access.offset + path;
    if (worse.access.offset < by_better) return;
    // Only on one vertex can each cost no more than the other.
    worse.is_dominated |=
        by_better < worse.access.offset || better.vertex != worse.vertex || &better < &worse;
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Index vertex = nodes[i].vertex;
    for_each_at(vertex, [&](Node& other) { compare(other, Cost(), nodes[i]); });
    if (i > 0 && nodes[i - 1].vertex == vertex) continue;
    for_each_onward(map, vertex, Cost(), kMaxTurns, [&](Index onward, Cost path) {
      return for_each_at(onward, [&](Node& last) {
        for (size_t first = i; first < nodes.size() && nodes[first].vertex == vertex; ++first)
          side == kIn ? compare(last, path, nodes[first]) : compare(nodes[first], path, last);
      });
    });
  }

  Vector<StopAccess> frontier;
  for (const Node& node : nodes)
    if (!node.is_dominated) frontier.push_back(node.access);
  return frontier;
}

}  // namespace shunlu
