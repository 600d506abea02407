#include "book/trip_book.h"

#include "book/candidate_tables.h"
#include "book/reweighting.h"
#include "roads/cell_tree.h"

namespace shunlu {
namespace {

// A trip that cannot get further than this is filed by its start. The others are filed together.
constexpr double kLocalTripM = 100'000;
constexpr Index kLongTripsKey = kNone - 1;
constexpr size_t kTripsAhead = 6;

// That is 24 days.
int32_t in_32_bits(int64_t ms) { return static_cast<int32_t>(std::min<int64_t>(ms, INT32_MAX)); }

// What a row points to.
struct Stored {
  TripPtr trip;
  Index ban_set;
  Vector<Waypoint> waypoints;
};

// The roads between an order's ends and any trip.
class OrderQueries {
 public:
  // Only trips with booked stops can put something between the order's two ends.
  void reset(const Map& map, const Order& ride, int64_t within_ms, bool meets_stops) {
    candidates_ = ride.candidates.get();
    slack_ = candidates_ ? candidates_->slack
                         : DoorSlack{0, 0, 0, 0, static_cast<int32_t>(ride.direct.duration_ms())};
    within_ms_ = candidates_ && candidates_->is_spread() ? std::min(within_ms, kFarMs) : kFarMs;
    to_pickup_.reset(map, ride.pickup, kIn, within_ms);
    from_dropoff_.reset(map, ride.dropoff, kOut, within_ms);
    for (const Index way : {0, 1}) {
      if (ride.two_way_ends >> kPickup & 1)
        directed_[kPickup][way].reset(map, ride.pickup.facing(way), kIn, within_ms);
      if (ride.two_way_ends >> kDropoff & 1)
        directed_[kDropoff][way].reset(map, ride.dropoff.facing(way), kOut, within_ms);
    }
    if (!meets_stops) return;
    from_pickup_.reset(map, ride.pickup, kOut, within_ms);
    to_dropoff_.reset(map, ride.dropoff, kIn, within_ms);
  }

  // It is true of every trip with stops, and goes by the bounds that are known so far.
  bool cells_may_be_feasible(const TripRow& row) const {
    return (row.gap_count > 1) | is_in_budget(row, to_pickup_.of_cell_ms(row.ends[0].cell),
                                              from_dropoff_.of_cell_ms(row.ends[1].cell));
  }
  // The same once `refine` has passed it.
  bool refined_may_be_feasible(const TripRow& row) const {
    return (row.gap_count > 1) | is_in_budget(row, to_pickup_.of_ms<kIn>(row.ends[0]),
                                              from_dropoff_.of_ms<kOut>(row.ends[1]));
  }

  // Tightens the bounds until they rule the trip out, or can get no tighter.
  bool refine(const TripRow& row) {
    if (row.gap_count > 1) return refine_with_stops(row);
    if (to_pickup_.is_refined(row.ends[0].cell) & from_dropoff_.is_refined(row.ends[1].cell))
      return true;
    while (cells_may_be_feasible(row))
      if (!(to_pickup_.refine(row.ends[0].cell) |
            (row.has_destination && from_dropoff_.refine(row.ends[1].cell))))
        return true;
    return false;
  }

  std::variant<Match, Reason> best_insertion(const Trip& trip, const Ride& ride, double now_s) {
    fill_reroutes(trip, ride, Roads{*this, trip.places}, reroutes_);
    return shunlu::best_insertion(Itinerary(trip, now_s), ride, reroutes_);
  }

  // For an idle trip.
  void add_to(OnlyRiderBatch& batch, const TripEntry& entry, const Order& order, double now_s) {
    const auto drive = [&](End end, Index direction) {
      OneToManyQuery& query = direction != OnlyRiderBatch::kAnyDirection
                                  ? directed_[end][direction]
                                  : (end == kPickup ? to_pickup_ : from_dropoff_).exact();
      return query.cost(end == kPickup ? entry.start : entry.end);
    };
    batch.set_next_car(entry.car.at(now_s));
    batch.add(*entry.trip, entry.trip, order, entry.screen.limits,
              {entry.car.has_destination(), entry.budget_ms}, entry.leg, drive);
  }

 private:
  bool is_in_budget(const TripRow& row, int64_t to_pickup_ms, int64_t from_dropoff_ms) const {
    const int64_t onward_ms = int64_t{slack_.together_ms} + slack_.to_pickup_ms +
                              std::min(from_dropoff_ms, within_ms_) - row.remaining_ms;
    return std::min(to_pickup_ms, within_ms_) - slack_.to_pickup_ms +
               row.has_destination * onward_ms <=
           row.budget_ms;
  }

  bool refine_with_stops(const TripRow& row) {
    check_deadline_at_step(++steps_);
    const Waypoint* const at = row.waypoints;
    if (candidates_ && may_share_a_stop(at, row.gap_count, *candidates_)) return true;
    const auto refine = [&] {
      bool is_tighter = false;
      for (size_t gap = 0; gap < row.gap_count; ++gap) {
        is_tighter |= to_pickup_.refine(at[gap].packed.cell);
        if (!row.has_destination) continue;
        is_tighter |= from_dropoff_.refine(at[gap + 1].packed.cell);
        if (gap > 0) is_tighter |= to_dropoff_.refine(at[gap].packed.cell);
        if (gap + 1 < row.gap_count) is_tighter |= from_pickup_.refine(at[gap + 1].packed.cell);
      }
      return is_tighter;
    };
    do {
      if (!shunlu::may_be_feasible(row.gap_count, row.budget(), slack_.direct_ms(),
                                   SlackBounds<Bounds>{{*this, at}, slack_, within_ms_}))
        return false;
    } while (refine());
    return true;
  }

  struct Bounds {
    const OrderQueries& all;
    const Waypoint* at;

    int64_t leg(size_t gap) const { return at[gap].leg_ms; }
    int64_t to_pickup(size_t gap) const { return all.to_pickup_.of_ms<kIn>(at[gap].packed); }
    int64_t to_dropoff(size_t gap) const { return all.to_dropoff_.of_ms<kIn>(at[gap].packed); }
    int64_t from_pickup(size_t gap) const {
      return all.from_pickup_.of_ms<kOut>(at[gap + 1].packed);
    }
    int64_t from_dropoff(size_t gap) const {
      return all.from_dropoff_.of_ms<kOut>(at[gap + 1].packed);
    }
  };

  struct Roads {
    OrderQueries& all;
    const Vector<SnappedPoint>& places;

    LiveCost to_pickup(size_t gap) const { return all.to_pickup_.cost(places[gap]); }
    LiveCost to_dropoff(size_t gap) const { return all.to_dropoff_.cost(places[gap]); }
    LiveCost from_pickup(size_t gap) const { return all.from_pickup_.cost(places[gap + 1]); }
    LiveCost from_dropoff(size_t gap) const { return all.from_dropoff_.cost(places[gap + 1]); }
  };

  const CandidateStops* candidates_ = nullptr;
  DoorSlack slack_;
  int64_t within_ms_ = 0;
  size_t steps_ = 0;
  LowerBounds to_pickup_, from_pickup_, to_dropoff_, from_dropoff_;
  OneToManyQuery directed_[2][2];  // by end and direction
  Reroute reroutes_[kMaxStops + 1];
};

// The search for one day of an order, among the trips of one selection.
struct DaySearch {
  using Trips = Snapshot<TripRow, TripEntry>;

  const Trips& book;
  const TripBook::Selection& selection;
  const Order& order;  // on the selection's weights
  double now_s;
  OrderQueries& roads;
  Trips::Candidates& candidates;
  OnlyRiderBatch& batch;
  FeasibleMatches& matches;
  const double spread_m = Spread::of(order).distance_m;

  // The trips that are in time and selected.
  struct Census {
    size_t count = 0, near_count = 0, approaching_count = 0;
    size_t elsewhere_count = 0;  // under other keys, whether selected or not
    int64_t within_ms = 0;
    bool has_stops = false;
  };

  bool is_selected(const TripRow& row) const {
    return (row.ban_set == selection.ban_set) & (selection.from_s <= row.earliest_s) &
           (row.earliest_s < selection.before_s);
  }

  Census take_census(Period period, const KeyRanges& keys) const {
    Census census;
    const uint32_t from = second_before(period.from_s), until = second_after(period.until_s);
    const Point door = order.start;
    census.elsewhere_count = book.for_each_bucket(period, keys, [&](const auto& bucket) {
      // A copy, which stays in registers.
      Census more = census;
      for (const TripRow& row : bucket.rows) {
        prefetch_ahead(&row);
        const bool counts = row.meets(from, until) & is_selected(row);
        const bool is_near = counts & row.reaches(door, spread_m);
        more.count += counts;
        more.near_count += is_near;
        more.approaching_count += is_near & !row.has_destination;
        more.within_ms = std::max(more.within_ms, is_near * row.longest_new_leg_ms());
        more.has_stops |= is_near & (row.gap_count > 1);
      }
      census = more;
    });
    return census;
  }

  // It gives how many trips, of any selection, are filed too far away.
  size_t recall(const Map& map) {
    const auto is_near = [&](const Box& box) {
      return std::sqrt(box.gap_m2(order.start)) <= kLocalTripM + spread_m;
    };
    KeyRanges keys;
    for (const Index district : districts_where(map, is_near)) add_key(keys, district);
    add_key(keys, kLongTripsKey);
    const Period period = pickup_period(order, now_s);
    const Census census = take_census(period, keys);
    roads.reset(map, order, census.within_ms, census.has_stops);
    matches.lap(Stage::kOneToMany);

    size_t approaching_count = 0;
    book.gather(
        period, keys, candidates,
        [&queries = roads](const TripRow& row) { return queries.cells_may_be_feasible(row); },
        [this](const TripRow& row) {
          return is_selected(row) && row.reaches(order.start, spread_m) && roads.refine(row);
        },
        [&](const TripRow& row) {
          const bool is_close = roads.refined_may_be_feasible(row);
          approaching_count += is_close & !row.has_destination;
          return is_close;
        });
    const size_t out_of_approach = census.approaching_count - approaching_count;
    matches.count(Reason::kOutsideArea, census.count - census.near_count);
    matches.count(Reason::kPickupTooFar, out_of_approach);
    matches.count(Reason::kDetourTooLong, census.near_count - candidates.size() - out_of_approach);
    matches.lap(Stage::kRecall);
    return census.elsewhere_count;
  }

  void evaluate(const Map& map) {
    matches.table.reserve_more(candidates.size());
    const auto& undecided = evaluate_in_lanes();
    Vector<const Trip*> trips;
    for (size_t i = 0; i < undecided.size(); ++i) {
      check_deadline_at_step(i);
      prefetch_whole(undecided[std::min(i + kTripsAhead, undecided.size() - 1)].first);
      const Trip& trip = *undecided[i].first;
      if (!trip.is_open(now_s)) continue;
      if (order.candidates) {
        __builtin_prefetch(trips.emplace_back(&trip)->places.data());
      } else {
        matches.add(trip, trip, order, roads.best_insertion(trip, order, now_s));
      }
    }
    evaluate_with_choices(map, trips);
    matches.lap(Stage::kInsertion);
  }

  // Gives the pairs that it leaves undecided.
  const Vector<OnlyRiderBatch::Pair>& evaluate_in_lanes() {
    batch.start(matches);
    matches.may_repeat |= order.is_regular;
    const bool suits = OnlyRiderBatch::suits(order);
    for_each_entry(candidates, [&](const TripEntry& entry) {
      if (suits && entry.is_idle && now_s <= entry.car.latest_s() && order.seats <= entry.seats &&
          (entry.screen.passes(order) || !first_obstacle_of_pair(*entry.trip, order)))
        return roads.add_to(batch, entry, order, now_s);
      batch.leave_undecided(entry.trip, &order);
    });
    return batch.finish();
  }

  void evaluate_with_choices(const Map& map, const Vector<const Trip*>& trips) {
    thread_local CandidateTables tables;
    thread_local CandidateSearch search;
    for (size_t first = 0, count; first < trips.size(); first += count) {
      count = CandidateTables::batch_size(*order.candidates, {&trips[first], trips.size() - first});
      tables.reset(map, *order.candidates, {&trips[first], count});
      for (size_t i = 0; i < count; ++i) {
        check_deadline_at_step(i);
        prefetch_whole(trips[std::min(first + i + kTripsAhead, trips.size() - 1)]);
        const Trip& trip = *trips[first + i];
        tables.select(i);
        matches.add(trip, trip, order,
                    search.best_insertion(Itinerary(trip, now_s), order, tables));
      }
    }
  }
};

}  // namespace

TripEntry::TripEntry(const Trip& trip)
    : trip(&trip),
      start(trip.places.front()),
      end(trip.places.back()),
      leg(trip.leg(0).cost()),
      car{},
      screen(trip),
      budget_ms(in_32_bits(Budget(trip).ms)),
      seats(static_cast<uint8_t>(trip.seats)),
      is_idle(EmptyCar::suits(trip) && !trip.is_regular && !trip.is_under_way &&
              std::isinf(trip.arrive_by_s) && trip.cut_off.none()) {
  if (is_idle) car = EmptyCar(Itinerary(trip, trip.earliest_s));
}

void TripBook::add(const TripPtr& trip, Index ban_set, double top_speed_mps) {
  const auto stored = std::make_shared<Stored>(Stored{trip, ban_set, {}});
  const auto& places = trip->places;
  for (size_t i = 0; i < places.size() && !trip->stops.empty(); ++i)
    stored->waypoints.push_back(
        {PackedPosition(places[i]), in_32_bits(trip->leg(i).duration_ms()), places[i].point});
  const TripEntry entry(*trip);
  const Point start = places[0].point;
  const TripRow row{
      {second_before(trip->earliest_s), second_after(trip->horizon_s(trip->closes_s()))},
      {float(start.x), float(start.y), float(start.z)},
      static_cast<float>(farthest_drive_m(*trip, top_speed_mps)),
      entry.budget_ms,
      longest_new_leg_ms(*trip) == kAnyMs ? INT32_MAX : in_32_bits(trip->remaining().duration_ms()),
      {PackedPosition(places.front()), PackedPosition(places.back())},
      ban_set,
      static_cast<uint32_t>(trip->gap_count()),
      trip->has_destination(),
      stored->waypoints.data()};
  const bool is_local = map_ && row.max_pickup_distance_m <= kLocalTripM;
  index_.add(stored, row, entry,
             is_local ? map_->cells[trip->places[0].cell].district : kLongTripsKey);
}

void TripBook::put(const std::string& id, const Vector<TripPtr>& days,
                   const Vector<Index>& ban_sets, double top_speed_mps) {
  const auto held = lock();
  index_.remove(id);
  for (size_t i = 0; i < days.size(); ++i) add(days[i], ban_sets.at(i), top_speed_mps);
}

void TripBook::add_reweighted(const Vector<Item>& days, Period period) {
  for (const Item& item : days) {
    const auto& stored = *static_cast<const Stored*>(item.get());
    if (second_before(stored.trip->earliest_s) > period.until_s) continue;
    add(reweighted(*map_, *stored.trip, snap_radius_m_), stored.ban_set, map_->top_speed_mps);
  }
}

Pairs TripBook::recall(const Vector<OrderPtr>& days, double now_s) const {
  Pairs recalled{Pairs::kTrips};
  const Snapshot book = start_search(pickup_period(days, now_s), recalled.counted);
  recalled.counted.may_repeat = days.size() > 1;
  recalled.book_size = book.id_count;
  Candidates candidates;
  for (const OrderPtr& order : days) {
    if (!order->is_open(now_s)) continue;
    const auto is_near = [&](const TripRow& row) { return row.reaches(order->start, 0); };
    const auto dropped = book.gather(pickup_period(*order, now_s), kAllKeys, candidates, is_near);
    recalled.counted.count(Reason::kOutsideArea, dropped.by_row);
    for_each_entry(candidates, [&](const TripEntry& entry) {
      if (entry.trip->is_open(now_s)) recalled.pairs.emplace_back(entry.trip, order.get());
    });
  }
  recalled.counted.lap(Stage::kRecall);
  return recalled;
}

FeasibleMatches TripBook::search(const Vector<Selection>& selections, const Vector<OrderPtr>& days,
                                 double now_s) const {
  struct Scratch {
    Candidates candidates;
    OnlyRiderBatch batch;
    OrderQueries roads;
  };
  thread_local const auto scratch = std::make_unique<Scratch>();

  FeasibleMatches matches;
  matches.may_repeat = days.size() > 1;
  // It is an upper bound: a trip that is local on one book's weights may be long on another's.
  size_t elsewhere_count = 0;
  for (const OrderPtr& day : days) {
    if (!day->is_open(now_s)) continue;
    const Period period = pickup_period(*day, now_s);
    size_t of_day = 0;
    for (const Selection& selection : selections) {
      TripBook& book = *selection.book;
      if (selection.from_s > period.until_s) continue;
      const OrderPtr order =
          &book == this ? day : reweighted(book.map(), *day, book.snap_radius_m_);
      // On other weights a trip may end later, so only its departure rules it out.
      book.cover({0, std::min(period.until_s, selection.before_s)});
      const Snapshot trips = book.start_search(period, matches);
      DaySearch search{trips,          selection,           order ? *order : *day, now_s,
                       scratch->roads, scratch->candidates, scratch->batch,        matches};
      if (!order) {
        matches.count(Reason::kNoRoute, search.take_census(period, kAllKeys).count);
        continue;
      }
      of_day = std::max(of_day, search.recall(book.map()));
      // A trip that is being written may be in two books' snapshots.
      matches.may_repeat |= matches.size() > 0 && !scratch->candidates.empty();
      matches.pins.push_back(order);
      search.evaluate(book.map());
    }
    elsewhere_count += of_day;
  }
  matches.finish(size(), elsewhere_count);
  return matches;
}

}  // namespace shunlu
