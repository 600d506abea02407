// Narrows the feasible matches to those that the requester wants listed, before any is ranked.
#pragma once

#include <unordered_set>

#include "book/feasible_matches.h"

namespace shunlu {

// A reply gives times to the microsecond, so filters and sorts compare them at that precision.
inline int64_t microseconds(double time_s) { return std::llround(time_s * 1e6); }

// A bound includes its own value.
struct MatchFilter {
  std::optional<int64_t> min_price_minor;
  std::optional<double> max_detour_s;
  std::optional<double> earliest_pickup_s, latest_pickup_s;
  std::unordered_set<std::string> exclude_ids;

  bool passes(const MatchTable& matches, size_t row) const;
};

// A regular route counts with the first of its days that passes. The result points into `feasible`.
FeasibleMatches filtered(const FeasibleMatches& feasible, const MatchFilter& filter);

}  // namespace shunlu
