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
  const bool has_days = feasible.all_days.size() > 0;
  const MatchTable& all = has_days ? feasible.all_days : feasible.table;
  FeasibleMatches passed;
  passed.table.reserve_more(feasible.size());
  for (size_t i = 0; i < all.size(); ++i) {
    check_deadline_at_step(i);
    if (const Match match = all[i]; filter.passes(match, all.item(i)))
      passed.table.push_back(match, all.item(i));
  }
  if (has_days) passed.keep_first_of_each_id();
  return passed;
}

}  // namespace shunlu
