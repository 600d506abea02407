// The fastest road from one place to another.
#pragma once

#include "roads/live_cost.h"

namespace shunlu {

// A segment of a route, and what the route spends on it and on the turn out of it.
struct Step {
  Index segment;
  Cost cost;
};

Cost route_cost(const Map& map, const EdgePosition& from, const EdgePosition& to);
LiveCost live_route_cost(const Map& map, const EdgePosition& from, const EdgePosition& to);

// Empty where there is no route, or the places are one.
Vector<Step> route_steps(const Map& map, const SnappedPoint& from, const SnappedPoint& to);

Vector<LatLng> route_shape(const Map& map, const SnappedPoint& from, const SnappedPoint& to);

// A point of a route, and how long the drive to it takes.
struct TimedPoint {
  LatLng place;
  double map_s;
};

// The same line. Along each segment the speed is even.
Vector<TimedPoint> timed_route_shape(const Map& map, const SnappedPoint& from,
                                     const SnappedPoint& to);

}  // namespace shunlu
