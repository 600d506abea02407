#pragma once

#include "assign/solution.h"
#include "assign/time_limit.h"

namespace shunlu {

// Books each order, by the opening of its window, into the trip whose detour is least, as a backend
// would with MatchTrips and Book. So each rider is promised a pickup time. Says whether it got to
// the last order in time.
bool book_in_turn(const Problem& problem, PairGraph& pairs, double max_shift_s,
                  const TimeLimit& limit, Solution& solution);

}  // namespace shunlu
