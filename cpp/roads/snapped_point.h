// A place on the roads, and the vertices through which a car leaves or reaches it.
#pragma once

#include "roads/map.h"
#include "roads/streets.h"

namespace shunlu {

// A position on a link. It holds everything that a route's cost depends on.
struct EdgePosition {
  Index link;
  Index junction;    // kNone unless it stands on one
  Cost offset[2];    // by direction: from the start of the segment
  bool faces[2];     // by direction: whether the car may stand that way
  bool has_heading;  // the car cannot turn round here
  bool is_plain;     // the link's two segments are the only ways in and out
  Index cell;        // its number in a book, which fits in what would be padding
};

// The point of the road network that a place was snapped to.
struct SnappedPoint : EdgePosition {
  double along_m;
  double off_road_m;
  Point point;
};

// For matching without a map. No road leads to it.
inline SnappedPoint point_without_map(LatLng place) {
  SnappedPoint snapped{};
  snapped.link = snapped.junction = kNone;
  snapped.point = to_space(place);
  return snapped;
}

// Calls `on(vertex, offset)` for each way to leave; the offset is behind the car.
template <class Visitor>
void for_each_departure(const Map& map, const EdgePosition& position, Visitor&& on) {
  if (position.junction != kNone && !position.has_heading) {
    for (const Index exit : map.exits[position.junction])
      if (map.segments[exit].drivable) on(exit, Cost());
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
    if (position.is_plain) return;
    for (const Index copy : map.copies[segment]) on(copy, offset);
  };
  if (position.junction != kNone && !position.has_heading) {
    for (const Index exit : map.exits[position.junction])
      if (const Segment& entry = map.segments[opposite(exit)]; entry.drivable)
        with_copies(opposite(exit), entry.cost);
    return;
  }
  for (const Index direction : {0, 1})
    if (position.faces[direction])
      with_copies(2 * position.link + direction, position.offset[direction]);
}

}  // namespace shunlu
