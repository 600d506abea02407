#include "book/trip_book.h"

namespace shunlu {
namespace {

struct OrderReach {
  Reach to_pickup, from_pickup, to_dropoff, from_dropoff;

  // Only trips with booked stops can put something between the order's two ends.
  void aim(const Map& map, const Order& order, size_t trip_count, size_t stop_count) {
    to_pickup.aim(map, order.pickup, Reach::kTo, trip_count + stop_count);
    from_dropoff.aim(map, order.dropoff, Reach::kFrom, trip_count + stop_count);
    from_pickup.aim(map, order.pickup, Reach::kFrom, stop_count);
    to_dropoff.aim(map, order.dropoff, Reach::kTo, stop_count);
  }
};

struct Bounds {
  const OrderReach& reach;
  const Waypoint* at;

  int64_t leg(size_t gap) const { return at[gap].leg_ms; }
  int64_t to_pickup(size_t gap) const { return reach.to_pickup.at_least_ms(at[gap].mark); }
  int64_t to_dropoff(size_t gap) const { return reach.to_dropoff.at_least_ms(at[gap].mark); }
  int64_t from_pickup(size_t gap) const { return reach.from_pickup.at_least_ms(at[gap + 1].mark); }
  int64_t from_dropoff(size_t gap) const {
    return reach.from_dropoff.at_least_ms(at[gap + 1].mark);
  }
};

struct Roads {
  const OrderReach& reach;
  const Vector<Anchor>& places;

  Cost to_pickup(size_t gap) const { return reach.to_pickup.cost(places[gap]); }
  Cost to_dropoff(size_t gap) const { return reach.to_dropoff.cost(places[gap]); }
  Cost from_pickup(size_t gap) const { return reach.from_pickup.cost(places[gap + 1]); }
  Cost from_dropoff(size_t gap) const { return reach.from_dropoff.cost(places[gap + 1]); }
};

TripRow row_of(const Trip& trip, double reach_m) {
  const std::shared_ptr<Waypoint[]> waypoints(new Waypoint[trip.places.size()]);
  for (size_t i = 0; i < trip.places.size(); ++i)
    waypoints[i] = {mark_of(trip.places[i]), static_cast<int32_t>(trip.leg(i).duration_ms())};
  return {trip.earliest_s,
          trip.horizon_s(trip.closes_s()),
          trip.opens_s,
          trip.closes_s(),
          trip.places[0].point,
          reach_m,
          Budget(trip),
          static_cast<uint32_t>(trip.gap_count()),
          waypoints};
}

}  // namespace

void TripBook::put(const std::string& id, const Vector<TripPtr>& days, double reach_m) {
  const std::unique_lock lock(mutex_);
  shelves_.remove(id);
  for (const TripPtr& trip : days) shelves_.add(trip, row_of(*trip, reach_m), 0);
}

void TripBook::recall(const Order& order, double now_s, Vector<Candidate>& candidates,
                      Fits& fits) const {
  candidates.clear();
  if (now_s < order.opens_s) return;
  gather(std::max(order.earliest_s, now_s), order.latest_s, [](Index) { return true; }, candidates);
  keep_if(candidates,
          [&](Candidate c) { return (c.row->opens_s <= now_s) & (now_s <= c.row->closes_s); });
  fits.count(Reason::kOutsideArea, keep_if(candidates, [&](Candidate c) {
               const Point apart = c.row->start - order.pickup.point;
               return dot(apart, apart) <= c.row->reach_m * c.row->reach_m;
             }));
}

Pairs TripBook::recall(const Vector<OrderPtr>& days, double now_s) const {
  const std::shared_lock lock(mutex_);
  Pairs recalled{Pairs::kTrips, {}, {}, shelves_.size(), {}};
  Vector<Candidate> candidates;
  for (const OrderPtr& order : days) {
    recall(*order, now_s, candidates, recalled.counted);
    for (const Candidate candidate : candidates)
      recalled.pairs.emplace_back(*candidate.item, order);
  }
  recalled.counted.lap(Stage::kRecall);
  return recalled;
}

Fits TripBook::search(const Map& map, const Vector<OrderPtr>& days, double now_s) const {
  struct Scratch {
    Vector<Candidate> candidates;
    OrderReach reach;
    Reroute reroutes[kMaxStops + 1];
  };
  thread_local const auto owned = std::make_unique<Scratch>();
  Scratch& scratch = *owned;

  const std::shared_lock lock(mutex_);
  Fits fits;
  for (const OrderPtr& order : days) {
    recall(*order, now_s, scratch.candidates, fits);
    fits.lap(Stage::kRecall);
    if (scratch.candidates.empty()) continue;

    size_t stop_count = 0;
    for (const Candidate c : scratch.candidates) stop_count += c.row->gap_count - 1;
    scratch.reach.aim(map, *order, scratch.candidates.size(), stop_count);
    fits.lap(Stage::kReach);

    const int64_t direct_ms = order->direct.duration_ms();
    keep_if(scratch.candidates, [&](Candidate c) {
      const TripRow& row = *c.row;
      const bool passes = might_fit(row.gap_count, row.budget, direct_ms,
                                    Bounds{scratch.reach, row.waypoints.get()});
      fits.count(row.budget.reason(), !passes);
      return passes;
    });
    fits.lap(Stage::kBound);

    fits.reserve_more(scratch.candidates.size());
    for_each_item(scratch.candidates, [&](const TripPtr& trip) {
      fill_reroutes(*trip, *order, Roads{scratch.reach, trip->places}, scratch.reroutes);
      fits.add(trip, *order, best_insertion(Itinerary(*trip, now_s), *order, scratch.reroutes));
    });
    fits.lap(Stage::kInsertion);
  }
  fits.finish(shelves_.size());
  return fits;
}

}  // namespace shunlu
