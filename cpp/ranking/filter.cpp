#include "ranking/filter.h"

namespace shunlu {

bool MatchFilter::passes(const Match& match, const Listing& item) const {
  const int64_t pickup_us = microseconds(match.pickup_time_s);
  return (!max_detour_s || match.detour_s <= *max_detour_s) &&
         (!earliest_pickup_s || pickup_us >= microseconds(*earliest_pickup_s)) &&
         (!latest_pickup_s || pickup_us <= microseconds(*latest_pickup_s)) &&
         (!min_price_minor || match.order->exact_price_minor >= *min_price_minor) &&
         (exclude_ids.empty() || exclude_ids.count(item.id) == 0);
}

FeasibleMatches filtered(const FeasibleMatches& feasible, const MatchFilter& filter) {
  FeasibleMatches passed;
  passed.rejected = feasible.rejected;
  passed.reserve_more(feasible.size());
  for (size_t i = 0; i < feasible.size(); ++i) {
    check_deadline_at_step(i);
    if (!filter.passes(feasible.rows[i], *feasible.items[i])) continue;
    passed.rows.push_back(feasible.rows[i]);
    passed.items.push_back(feasible.items[i]);
  }
  return passed;
}

}  // namespace shunlu
