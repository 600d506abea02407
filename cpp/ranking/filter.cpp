#include "ranking/filter.h"

namespace shunlu {

bool MatchFilter::passes(const MatchTable& matches, size_t row) const {
  const int64_t pickup_us = microseconds(matches.column(&Match::pickup_time_s)[row]);
  return (!max_detour_s || matches.column(&Match::detour_s)[row] <= *max_detour_s) &&
         (!earliest_pickup_s || pickup_us >= microseconds(*earliest_pickup_s)) &&
         (!latest_pickup_s || pickup_us <= microseconds(*latest_pickup_s)) &&
         (!min_price_minor || matches.keys(row).order->exact_price_minor >= *min_price_minor) &&
         (exclude_ids.empty() || exclude_ids.count(matches.item(row).id) == 0);
}

FeasibleMatches filtered(const FeasibleMatches& feasible, const MatchFilter& filter) {
  const bool has_days = feasible.all_days.size() > 0;
  const MatchTable& all = has_days ? feasible.all_days : feasible.table;
  FeasibleMatches passed;
  passed.table.reserve_more(feasible.size());
  for (size_t i = 0; i < all.size(); ++i) {
    check_deadline_at_step(i);
    if (filter.passes(all, i)) passed.table.push_back(all[i], all.item(i));
  }
  if (has_days) passed.keep_first_of_each_id();
  return passed;
}

}  // namespace shunlu
