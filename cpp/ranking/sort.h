// Lists matches by one of their figures, in place of recall and re-ranking.
#pragma once

#include "ranking/rerank.h"

namespace shunlu {

enum class SortBy { kDetour, kPrice, kPickupTime, kApproach };

// Holds the first `limit` of all the matches, in order, with ties broken by id.
Shortlist sorted_shortlist(const FeasibleMatches& matches, SortBy sort_by, size_t limit,
                           Requester requester);

// Keeps the shortlist's order, whatever the scores are.
Vector<RerankedItem> in_order(const Shortlist& shortlist, Span<float> scores);

}  // namespace shunlu
