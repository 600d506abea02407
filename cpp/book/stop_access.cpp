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
        on(vertex,
           StopAccess{offset, at.cell, static_cast<Rank>(at.rank), static_cast<uint16_t>(i)});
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
                               const Vector<Cost>& shares, Side side) {
  struct Node {
    Index vertex;
    bool is_dominated;
    StopAccess access;
  };
  Vector<Node> nodes;
  for_each_access(map, stops, side, [&](Index vertex, StopAccess access) {
    access.offset += shares[access.stop];
    nodes.push_back({vertex, false, access});
  });
  std::sort(nodes.begin(), nodes.end(), [](const Node& a, const Node& b) {
    return std::pair(a.vertex, a.access.offset) < std::pair(b.vertex, b.access.offset);
  });
  const auto is_same = [](const Node& a, const Node& b) { return a.vertex == b.vertex; };
  nodes.erase(std::unique(nodes.begin(), nodes.end(), is_same), nodes.end());

  // Every arc has a cost, so no two accesses dominate each other.
  for (Node& first : nodes) {
    for_each_onward(map, first.vertex, Cost(), kMaxTurns, [&](Index vertex, Cost path) {
      const auto last = std::partition_point(
          nodes.begin(), nodes.end(), [&](const Node& each) { return each.vertex < vertex; });
      if (last == nodes.end() || last->vertex != vertex) return false;
      Node &worse = side == kIn ? first : *last, &better = side == kIn ? *last : first;
      worse.is_dominated |= better.access.offset + path <= worse.access.offset;
      return true;
    });
  }
  Vector<StopAccess> frontier;
  for (const Node& node : nodes)
    if (!node.is_dominated) frontier.push_back(node.access);
  return frontier;
}

}  // namespace shunlu
