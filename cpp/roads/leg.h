// What a car is driving, and when it counts as standing at an end of that.
#pragma once

#include "roads/route.h"

namespace shunlu {

// By road, in either direction. It covers GPS noise, and the room that a car needs to pull over.
inline constexpr double kAtStopM = 25;
// Covers the rounding of a point to a latitude and a longitude.
inline constexpr double kSamePointM = 0.1;

inline double apart_m(const SnappedPoint& a, const SnappedPoint& b) {
  return length(a.point - b.point);
}

// With no map, the straight line stands in for the road.
inline bool is_at(const Map* map, const SnappedPoint& car, const SnappedPoint& stop) {
  const auto is_short = [](Cost cost) { return cost.reachable() && cost.distance_m() <= kAtStopM; };
  const double straight_m = apart_m(car, stop);
  if (straight_m > kAtStopM) return false;
  return !map || straight_m <= kSamePointM || is_short(route_cost(*map, car, stop)) ||
         is_short(route_cost(*map, stop, car));
}

// From the last place that a car served, or its origin, to its next place.
struct Leg {
  const SnappedPoint& start;
  const SnappedPoint* end;  // null where nothing is planned

  // The end that the car is at, or null.
  const SnappedPoint* stop_at(const Map* map, const SnappedPoint& car) const {
    if (end && is_at(map, car, *end)) return end;
    return is_at(map, car, start) ? &start : nullptr;
  }
};

}  // namespace shunlu
