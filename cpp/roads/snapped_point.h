// A place on the roads, and the vertices through which a car leaves or reaches it.
#pragma once

#include <optional>

#include "roads/map.h"

namespace shunlu {

// A position on a link, under one set of weights. It holds everything that a route's cost depends
// on.
struct EdgePosition {
  Cost offset[2];  // by direction: from the start of the segment
  Index link;
  Index cell;     // the leaf of its junction, or else the cell of its link
  Rank ranks[2];  // by direction; both are the same if it faces one way, and kNoRank if not plain
  bool faces[2];  // by direction: whether the car may stand that way
  bool has_heading : 1;  // the car cannot turn round here
  bool is_on_junction : 1;
  bool is_at_link_end : 1;  // the junction is the link's last, not its first

  // Says whether the link's two segments are the only ways in and out.
  bool is_plain() const { return ranks[0] != kNoRank; }
  // The same place on a two-way link, for a car that must face in that direction.
  EdgePosition facing(Index direction) const {
    EdgePosition directed = *this;
    directed.faces[direction] = directed.has_heading = true;
    directed.faces[!direction] = false;
    directed.ranks[!direction] = ranks[direction];
    return directed;
  }
  Index junction(const Map& map) const {
    return is_on_junction ? map.segments[2 * link + is_at_link_end].start_junction : kNone;
  }
};

// Which roads a place may snap to.
enum class SnapTo : uint8_t {
  kAnyRoad,     // a moving car
  kStop,        // a pickup or a drop-off: only roads on which a car may stop
  kPreferStop,  // the end of a drive: such a road if there is one, and otherwise any
  // A booked stop away from the door. If a closure moves it, its heading no longer counts.
  kMeetingPoint,
};

// Two places are one stop within this, which covers a caller's rounding of their coordinates.
inline constexpr double kSameStopM = 1.5;

// A stop as callers see it.
struct StopPlace {
  LatLng place{};
  float heading_deg = NAN;
};

// A place to snap. It is kept, since a closure makes the place snap again.
struct SnapQuery {
  SnapQuery() = default;
  SnapQuery(LatLng place, std::optional<double> heading_deg, SnapTo to)
      : place(place), heading_deg(heading_deg.value_or(NAN)), to(to) {}

  LatLng place;
  float heading_deg;  // NaN for none
  SnapTo to;
};

// The point of the road network that a place was snapped to.
struct SnappedPoint : EdgePosition {
  double along_m;
  double off_road_m;
  Point point;
  SnapQuery query;
  StopPlace fixed;  // of a booked stop
};

// For matching without a map. No road leads to it.
inline SnappedPoint point_without_map(LatLng place) {
  SnappedPoint snapped{};
  snapped.link = kNone;
  snapped.point = to_space(place);
  return snapped;
}

// Calls `on(vertex, offset)` for each way to leave; the offset is behind the car.
template <class Visitor>
void for_each_departure(const Map& map, const EdgePosition& position, Visitor&& on) {
  if (position.is_on_junction && !position.has_heading) {
    for (const Index exit : map.exits[position.junction(map)])
      if (map.is_open(exit)) on(exit, Cost());
    return;
  }
  for (const Index direction : {0, 1})
    if (position.faces[direction]) on(2 * position.link + direction, position.offset[direction]);
}

// Calls `on(vertex, offset)` for each way to arrive; the offset is still to drive.
template <class Visitor>
void for_each_arrival(const Map& map, const EdgePosition& position, Visitor&& on) {
  const auto with_copies = [&](Index segment, Cost offset) {
    on(segment, offset);
    if (position.is_plain()) return;
    for (const Index copy : map.copies[segment]) on(copy, offset);
  };
  if (position.is_on_junction && !position.has_heading) {
    for (const Index exit : map.exits[position.junction(map)])
      if (map.is_open(opposite(exit))) with_copies(opposite(exit), map.cost_of(opposite(exit)));
    return;
  }
  for (const Index direction : {0, 1})
    if (position.faces[direction])
      with_copies(2 * position.link + direction, position.offset[direction]);
}

// Calls `on(vertex, cost)` for each way to leave (kOut) or to arrive (kIn). The cost is what the
// position adds to that of a path from the vertex, or to it.
template <class Visitor>
void for_each_end(const Map& map, const EdgePosition& position, Side side, Visitor&& on) {
  if (side == kIn) return for_each_arrival(map, position, on);
  for_each_departure(map, position, [&](Index v, Cost behind) { on(v, Cost() - behind); });
}

// Costs by vertex cannot tell whether such a place is ahead or behind.
inline bool are_neighbours(const Map& map, const EdgePosition& a, const EdgePosition& b) {
  return a.link == b.link || (b.is_on_junction && a.junction(map) == b.junction(map));
}

}  // namespace shunlu
