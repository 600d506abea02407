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
  const bool has_days = !feasible.rows_of_all_days.empty();
  const auto& rows = has_days ? feasible.rows_of_all_days : feasible.rows;
  const auto& items = has_days ? feasible.items_of_all_days : feasible.items;
  FeasibleMatches passed;
  passed.reserve_more(feasible.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    check_deadline_at_step(i);
    if (!filter.passes(rows[i], *items[i])) continue;
    passed.rows.push_back(rows[i]);
    passed.items.push_back(items[i]);
  }
  if (has_days) passed.keep_first_of_each_id();
  return passed;
}

}  // namespace shunlu
