// Chooses the places near a door at which a car may meet a rider who walks.
#pragma once

#include "roads/snapping.h"
#include "walking/walk_query.h"

namespace shunlu {

// Its link is drivable, and a car may stop on it.
struct MeetingPoint {
  Projection at;
  int walk_dm;
};

struct MeetingPoints {
  WalkPosition door;
  int max_walk_dm;
  Vector<MeetingPoint> points;  // from the shortest walk up
};

// On the map's own weights. None if no walkable way is within `radius_m` of the door.
// A `spacing_m` above 0 gives the benchmark's baseline: a stop every so many metres on every road
// in reach, and the points where footpaths meet them.
std::optional<MeetingPoints> meeting_points(const Map& map, Point door, Point other_door,
                                            double max_walk_m, double radius_m,
                                            double spacing_m = 0);

}  // namespace shunlu
