// Who may meet.
#pragma once

#include "book/obstacle.h"
#include "book/trip.h"

namespace shunlu {

void check_driver(const Trip& trip, const Order& order, Findings& findings);

// For two riders who would be on board together.
void check_co_riders(const Order& a, const Order& b, Findings& findings);

}  // namespace shunlu
