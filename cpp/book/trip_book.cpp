#include "book/trip_book.h"

namespace shunlu {
namespace {

// Each trip has its own budget.
constexpr int64_t kAnyMs = INT64_MAX;

struct OrderQueries {
  OneToManyQuery to_pickup, from_pickup, to_dropoff, from_dropoff;
  LowerBounds before_pickup, after_pickup, before_dropoff, after_dropoff;

  // Only trips with booked stops can put something between the order's two ends.
  void reset(const Map& map, const Order& order, size_t trip_count, size_t stop_count) {
    to_pickup.reset(map, order.pickup, OneToManyQuery::kTo, trip_count + stop_count);
    from_dropoff.reset(map, order.dropoff, OneToManyQuery::kFrom, trip_count + stop_count);
    from_pickup.reset(map, order.pickup, OneToManyQuery::kFrom, stop_count);
    to_dropoff.reset(map, order.dropoff, OneToManyQuery::kTo, stop_count);
    before_pickup = to_pickup.lower_bounds(kAnyMs);
    after_pickup = from_pickup.lower_bounds(kAnyMs);
    before_dropoff = to_dropoff.lower_bounds(kAnyMs);
    after_dropoff = from_dropoff.lower_bounds(kAnyMs);
  }
};

struct Bounds {
  const OrderQueries& queries;
  const Waypoint* at;

  int64_t leg(size_t gap) const { return at[gap].leg_ms; }
  int64_t to_pickup(size_t gap) const { return queries.before_pickup.from(at[gap].packed); }
  int64_t to_dropoff(size_t gap) const { return queries.before_dropoff.from(at[gap].packed); }
  int64_t from_pickup(size_t gap) const { return queries.after_pickup.to(at[gap + 1].packed); }
  int64_t from_dropoff(size_t gap) const { return queries.after_dropoff.to(at[gap + 1].packed); }
};

struct Roads {
  const OrderQueries& queries;
  const Vector<SnappedPoint>& places;

  Cost to_pickup(size_t gap) const { return queries.to_pickup.cost(places[gap]); }
  Cost to_dropoff(size_t gap) const { return queries.to_dropoff.cost(places[gap]); }
  Cost from_pickup(size_t gap) const { return queries.from_pickup.cost(places[gap + 1]); }
  Cost from_dropoff(size_t gap) const { return queries.from_dropoff.cost(places[gap + 1]); }
};

// What a row points to.
struct Stored {
  TripPtr trip;
  Vector<Waypoint> waypoints;
};

std::shared_ptr<const Stored> stored(const TripPtr& trip) {
  Vector<Waypoint> waypoints;
  waypoints.reserve(trip->places.size());
  for (size_t i = 0; i < trip->places.size(); ++i)
    waypoints.push_back(
        {PackedPosition(trip->places[i]), static_cast<int32_t>(trip->leg(i).duration_ms())});
  return std::make_shared<Stored>(Stored{trip, std::move(waypoints)});
}

TripRow row_of(const Stored& stored, double max_pickup_distance_m) {
  const Trip& trip = *stored.trip;
  return {{second_before(trip.earliest_s), second_after(trip.horizon_s(trip.closes_s()))},
          trip.places[0].point,
          max_pickup_distance_m,
          Budget(trip),
          static_cast<uint32_t>(trip.gap_count()),
          {stored.waypoints.front(), stored.waypoints.back()},
          stored.waypoints.data()};
}

}  // namespace

void TripBook::put(const std::string& id, const Vector<TripPtr>& days,
                   double max_pickup_distance_m) {
  const auto held = lock();
  index_.remove(id);
  for (const TripPtr& trip : days) {
    const auto item = stored(trip);
    index_.add(item, row_of(*item, max_pickup_distance_m), trip.get(), 0);
  }
}

Pairs TripBook::recall(const Vector<OrderPtr>& days, double now_s) const {
  Pairs recalled{Pairs::kTrips};
  const Snapshot book = start_search(days, now_s, recalled.counted);
  recalled.book_size = book.id_count;
  Candidates candidates;
  for (const OrderPtr& order : days) {
    if (!order->is_open(now_s)) continue;
    const auto is_near = [&](const TripRow& row, bool is_in_time) {
      return is_in_time & row.reaches(order->start);
    };
    const auto dropped = book.gather(pickup_period(*order, now_s), kAnyCell, is_near, candidates);
    recalled.counted.count(Reason::kOutsideArea, dropped.by_row);
    for_each_entry(candidates, [&](const Trip* trip) {
      if (trip->is_open(now_s)) recalled.pairs.emplace_back(trip, order.get());
    });
  }
  recalled.counted.lap(Stage::kRecall);
  return recalled;
}

FeasibleMatches TripBook::search(const Map& map, const Vector<OrderPtr>& days, double now_s) const {
  struct Scratch {
    Candidates candidates;
    OrderQueries queries;
    Reroute reroutes[kMaxStops + 1];
  };
  thread_local const auto owned = std::make_unique<Scratch>();
  Scratch& scratch = *owned;

  FeasibleMatches matches;
  const Snapshot book = start_search(days, now_s, matches);
  for (const OrderPtr& order : days) {
    if (!order->is_open(now_s)) continue;
    const Period period = pickup_period(*order, now_s);
    const Point pickup = order->start;
    size_t trip_count = 0, stop_count = 0;
    book.for_each_bucket(period, kAnyCell, [&](const auto& bucket) {
      for (const TripRow& row : bucket.rows) {
        prefetch_ahead(&row);
        const bool is_near = row.reaches(pickup);
        trip_count += is_near;
        stop_count += is_near * (row.gap_count - 1);
      }
    });
    scratch.queries.reset(map, *order, expected_lookups_for(trip_count),
                          expected_lookups_for(stop_count));
    matches.lap(Stage::kOneToMany);

    const int64_t direct_ms = order->direct.duration_ms();
    size_t too_far = 0, out_of_approach = 0;
    const auto passes = [&](const TripRow& row, bool is_in_time) {
      const bool is_near = row.reaches(pickup);
      const bool is_close = may_be_feasible(row.gap_count, row.budget, direct_ms,
                                            Bounds{scratch.queries, row.waypoints()});
      too_far += is_in_time & !is_near;
      out_of_approach += is_in_time & is_near & !is_close & !row.budget.has_destination;
      return is_in_time & is_near & is_close;
    };
    const auto dropped = book.gather(period, kAnyCell, passes, scratch.candidates);
    matches.count(Reason::kOutsideArea, too_far);
    matches.count(Reason::kPickupTooFar, out_of_approach);
    matches.count(Reason::kDetourTooLong, dropped.by_row - too_far - out_of_approach);
    matches.lap(Stage::kRecall);

    matches.reserve_more(scratch.candidates.size());
    for_each_entry(scratch.candidates, [&](const Trip* trip) {
      if (!trip->is_open(now_s)) return;
      fill_reroutes(*trip, *order, Roads{scratch.queries, trip->places}, scratch.reroutes);
      matches.add(*trip, *trip, *order,
                  best_insertion(Itinerary(*trip, now_s), *order, scratch.reroutes));
    });
    matches.lap(Stage::kInsertion);
  }
  matches.finish(book.id_count);
  return matches;
}

}  // namespace shunlu
