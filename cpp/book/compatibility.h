// Who may meet.
#pragma once

#include "book/obstacle.h"
#include "book/trip.h"

namespace shunlu {

void check_driver(const Trip& trip, const Ride& ride, Findings& findings);

// For two riders who would be on board together.
void check_co_riders(const Ride& a, const Ride& b, Findings& findings);

}  // namespace shunlu
