// On a main road, a car leaves a stop in the direction in which it arrived.
#pragma once

#include "roads/snapped_point.h"

namespace shunlu {

// Says whether a car could turn round at the point, were it not on a main road.
bool has_directions(const Map& map, const SnappedPoint& stop);

// The ways in which a car can stand at a stop. That is the point itself, but on a main road one
// for each direction, and on a junction of one, a point just before and just after it on each arm.
Vector<SnappedPoint> stop_directions(const Map& map, const SnappedPoint& stop);

// The one of those that a booking has fixed, or else the stop as it is. It remembers `fixed`.
SnappedPoint facing(const Map& map, SnappedPoint stop, StopPlace fixed);

// Gives each of the stops, which follow the first place, the direction that makes the whole drive
// fastest.
void choose_directions(const Map& map, Vector<SnappedPoint>& places, size_t stop_count);

// It is NaN where the car can face either way, or there is no map.
float stop_heading_deg(const Map* map, const SnappedPoint& stop);
inline StopPlace place_of(const Map* map, const SnappedPoint& stop) {
  return {to_lat_lng(stop.point), stop_heading_deg(map, stop)};
}

// How far apart they are, which is infinite if both have headings, and those differ.
double mismatch_m(StopPlace a, StopPlace b);

}  // namespace shunlu
