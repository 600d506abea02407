// Compatibility: whether people may share a car, by their blocked ids, tags and `rides_alone`.
#pragma once

#include "book/obstacle.h"
#include "book/trip.h"

namespace shunlu {

void check_driver(const Trip& trip, const Ride& ride, Violations& violations);

// Checks two riders who would be on board together.
void check_co_riders(const Ride& a, const Ride& b, Violations& violations);

}  // namespace shunlu
