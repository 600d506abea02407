// Lists matches by one of their figures, in place of recall and re-ranking.
#pragma once

#include "book/feasible_matches.h"

namespace shunlu {

enum class SortBy { kDetour, kPrice, kPickupTime, kApproach };

// The positions of the first `limit` of all the matches, in order, with ties broken by id.
Vector<Index> first_by(SortBy sort_by, const MatchTable& matches, size_t limit);

}  // namespace shunlu
