#include "assign/recheck.h"

#include "book/pairs.h"

namespace shunlu {

Rechecked recheck(const Trip& trip, const Vector<Offer>& offers, double now_s, double max_shift_s,
                  double snap_radius_m) {
  Rechecked made;
  Plan plan;
  plan.reset(trip, now_s);
  for (const Offer& offer : offers) {
    Pairs pair{Pairs::kOrders};
    pair.offered = offer.stops;
    pair.pairs = {{&plan.trip(), offer.order.get()}};
    pair.route(plan.trip(), *trip.map, snap_radius_m);
    const FeasibleMatches found = pair.matches(now_s);
    if (found.size() == 0) {
      made.outcomes.emplace_back(pair.obstacles(now_s));
      continue;
    }
    const Match match = found.table[0];
    const double shift_s = offer.is_promised ? max_shift_s : INFINITY;
    made.outcomes.emplace_back(NewRider::of(match, shift_s));
    plan.add(*match.order, Placement::of(match), shift_s, nullptr);
  }
  made.added_s = plan.added_s();
  return made;
}

}  // namespace shunlu
