#pragma once

#include "roads/snapped_point.h"

namespace shunlu {

// Measures the walk to a booked stop, which a backend or a closure may have put beyond the rider's
// limit. If the map has no such walk, it is the straight line.
double booked_walk_m(const Map& map, Point door, const SnappedPoint& stop, double radius_m);

}  // namespace shunlu
