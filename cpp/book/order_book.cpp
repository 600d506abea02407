#include "book/order_book.h"

#include "book/gap_queries.h"
#include "book/passing_times.h"
#include "book/reweighting.h"
#include "roads/cell_tree.h"

namespace shunlu {
namespace {

// Long rides are filed apart, since a trip between cities passes a great many short ones.
constexpr double kLongRideM = 20'000;
// Most orders along a longer trip are not there when the car is, so their times come first.
constexpr double kLongTripS = 1800;
// Orders whose candidates lie away from the doors are filed apart, since their bounds are looser.
constexpr Index kFirstSpreadKey = 1u << 31;
constexpr Index kCutOffKey = kNone - 1;

Index key_of(Index district, bool is_long) { return 2 * district + is_long; }

Index key_on_map(const Map& map, const Order& order) {
  const bool is_spread = order.candidates && order.candidates->is_spread();
  return key_of(map.cells[order.pickup.cell].district, order.direct.distance_m() >= kLongRideM) +
         (is_spread ? kFirstSpreadKey : 0);
}

Timed times_of(const Ride& ride) {
  return {second_before(ride.earliest_s), second_after(ride.latest_s)};
}

// The districts in which a pickup could lie, if the car drove straight at the map's top speed.
Vector<Index> districts_in_reach(const Map& map, const Trip& trip, double spread_m) {
  const double reach_m = farthest_drive_m(trip, map.top_speed_mps) + 2 * spread_m;
  const Point start = trip.places[0].point, end = trip.places.back().point;
  return districts_where(map, [&](const Box& box) {
    const double onward_m = trip.has_destination() ? std::sqrt(box.gap_m2(end)) : 0;
    return std::sqrt(box.gap_m2(start)) + onward_m <= reach_m;
  });
}

// Calls `on(ride)` for orders that have candidates, which lie three pointers away. Each step there
// is fetched a few orders ahead of the next, and `fetch(candidates)` takes the last.
template <class Fetch, class Visitor>
void for_each_with_choices(const Vector<const Ride*>& rides, Fetch&& fetch, Visitor&& on) {
  constexpr size_t kAhead = 6;
  for (size_t i = 0; i < rides.size(); ++i) {
    check_deadline_at_step(i);
    const auto ahead = [&](size_t steps) {
      return rides[std::min(i + steps * kAhead, rides.size() - 1)];
    };
    prefetch_whole(ahead(4));
    __builtin_prefetch(&ahead(3)->order->candidates);
    prefetch_start(Span(reinterpret_cast<const char*>(ahead(2)->order->candidates.get()), 256));
    fetch(*ahead(1)->order->candidates);
    on(*rides[i]);
  }
}

// The search for one day of a trip. `recall` fills `candidates` with the orders that pass the
// filters on time, area and lower bounds. `evaluate` finds the exact best insertion of each.
struct DaySearch {
  using Orders = Snapshot<OrderRow, Ride>;

  const Orders& book;
  const Trip& trip;
  double now_s;
  GapQueries& roads;
  Spread spread;
  Orders::Candidates& candidates;
  Orders::Candidates& with_choices;
  OnlyRiderBatch& batch;
  FeasibleMatches& matches;
  const Itinerary base{trip, now_s};

  Orders::Dropped gather(const KeyRanges& keys) {
    const Period period = pickup_period(trip, now_s);
    GapQueries& queries = roads;
    if (!trip.stops.empty() || !trip.has_destination())
      return book.gather(
          period, keys, candidates,
          [&](const OrderRow& row) { return queries.cells_may_be_feasible(row); },
          [&](const OrderRow& row) { return queries.vertices_may_be_feasible(row); },
          [&](const OrderRow& row) { return queries.may_be_feasible(row); });

    const auto may_pass = [&](const OrderRow& row) {
      return queries.plain_cells_may_be_feasible(row);
    };
    const auto refined = [&](const OrderRow& row) { return queries.refine_plain(row); };
    TimeFilter<LinearPassingTimes> in_time{LinearPassingTimes(base)};
    const auto passes = [&](const OrderRow& row) {
      return in_time(row, queries.refined_approach_ms(row), 0);
    };
    Orders::Dropped dropped;
    if (trip.legs[0].duration_s() < kLongTripS) {
      dropped = book.gather(period, keys, candidates, may_pass, refined, passes);
    } else {
      TimeFilter<PassingTimes> by_cells{PassingTimes(base)};
      const auto cells_in_time = [&](const OrderRow& row) {
        return by_cells(row, queries.plain_approach_ms(row), 0);
      };
      dropped = book.gather(period, keys, candidates, may_pass, cells_in_time, refined, passes);
      dropped.by_row -= count(by_cells);
    }
    dropped.by_row -= count(in_time);
    return dropped;
  }

  // Counts what the filter has dropped, and gives how many that is.
  template <class Filter>
  size_t count(const Filter& filter) {
    matches.count(Reason::kPickupTooLate, filter.late_count);
    matches.count(Reason::kWaitTooLong, filter.early_count);
    return filter.late_count + filter.early_count;
  }

  // A rider who walks is at the stop later than at the door.
  Period door_period() const { return spread.at_doors(pickup_period(trip, now_s)); }

  // Each of these gives how many it has dropped as beyond the budget.
  size_t gather_spread_for_plain_trip(const KeyRanges& keys) {
    GapQueries& queries = roads;
    TimeFilter<PassingTimes> in_time{PassingTimes(base)};
    const auto may_pass = [&](const OrderRow& row) {
      return queries.plain_cells_may_be_feasible_spread(row);
    };
    const auto passes = [&](const OrderRow& row) {
      return queries.plain_may_be_feasible_spread(row);
    };
    const auto passes_in_detail = [&](const OrderRow& row, const FrontierRow& frontier) {
      return in_time(row, queries.plain_approach_ms(frontier), frontier.longest_walk_s);
    };
    const auto dropped =
        book.gather(door_period(), keys, with_choices, may_pass, passes, passes_in_detail);
    return dropped.by_row - count(in_time);
  }

  size_t gather_spread(const KeyRanges& keys) {
    if (trip.stops.empty() && trip.has_destination()) return gather_spread_for_plain_trip(keys);
    // A row has too little room for the slack of every kind of insertion.
    book.gather(door_period(), keys, candidates, kAnyRow);
    const auto fetch = [](const CandidateStops& stops) { prefetch_whole(&stops); };
    for_each_with_choices(candidates, fetch, [&](const Ride& ride) {
      const CandidateStops& stops = *ride.order->candidates;
      if (may_share_a_stop(trip.places.data(), trip.gap_count(), stops) ||
          roads.may_be_feasible(PackedPosition(ride.pickup), PackedPosition(ride.dropoff),
                                stops.slack))
        with_choices.push_back(&ride);
    });
    return candidates.size() - with_choices.size();
  }

  // The keys that the trip must read, and those of rides that are too short for it.
  std::pair<KeyRanges, KeyRanges> keys_in_reach(const Map& map, Index first_key,
                                                double spread_m) const {
    KeyRanges wanted, too_short;
    for (const Index district : districts_in_reach(map, trip, spread_m)) {
      add_key(trip.limits.min_ride_m < kLongRideM ? wanted : too_short,
              first_key + key_of(district, false));
      add_key(wanted, first_key + key_of(district, true));
    }
    return {wanted, too_short};
  }

  void recall(const Map& map) {
    const auto [wanted, too_short] = keys_in_reach(map, 0, 0);
    matches.lap(Stage::kOneToMany);

    const Period period = pickup_period(trip, now_s);
    size_t short_count = book.count_rows(period, too_short), spread_count = 0, dropped_spread = 0;
    with_choices.clear();
    if (spread.distance_m > 0) {
      const auto [keys, short_keys] = keys_in_reach(map, kFirstSpreadKey, spread.distance_m);
      short_count += book.count_rows(period, short_keys);
      spread_count = book.count_rows(period, keys);
      if (book.count_rows(door_period(), keys) > 0) dropped_spread = gather_spread(keys);
    }
    const auto dropped = gather(wanted);
    matches.count(Reason::kRideOutOfBand, short_count);
    const size_t cut_off_count = book.count_rows(period, {{kCutOffKey, kNone}});
    matches.count(Reason::kNoRoute, cut_off_count);
    matches.count(Reason::kOutsideArea,
                  dropped.by_key - short_count - cut_off_count - spread_count);
    matches.count(Budget(trip).reason(), dropped.by_row + dropped_spread);
    matches.lap(Stage::kRecall);
  }

  // Gives the pairs that it leaves undecided.
  const Vector<OnlyRiderBatch::Pair>& evaluate_in_lanes() {
    batch.start(matches);
    batch.set_all_cars(EmptyCar(base));
    const PairScreen screen(trip);
    matches.may_repeat |= trip.is_regular;
    const auto fetch = [](const Ride& ride) {
      const Cost* const rides[] = {&ride.direct, ride.order->directed_rides[0]};
      __builtin_prefetch(rides[ride.has_candidates]);
    };
    for_each_entry(candidates, fetch, [&](const Ride& ride) {
      if (!ride.is_open(now_s)) return;
      if (ride.is_regular) matches.may_repeat = true;
      if (OnlyRiderBatch::suits(ride) && ride.seats <= trip.seats &&
          (screen.passes(ride) || !first_obstacle_of_pair(trip, ride)))
        return roads.add_to(batch, ride);
      batch.leave_undecided(&trip, ride.order);
    });
    return batch.finish();
  }

  void evaluate() {
    matches.table.reserve_more(candidates.size() + with_choices.size());
    const auto add = [&](const Ride& ride) {
      if (ride.is_open(now_s))
        matches.add(*ride.order, trip, ride, roads.best_insertion(base, ride));
    };
    if (EmptyCar::suits(trip) && !base.is_silent()) {
      const auto& undecided = evaluate_in_lanes();
      candidates.clear();
      for (const auto& pair : undecided) candidates.push_back(pair.second);
    }
    for_each_entry(candidates, [&](const Ride& ride) {
      ride.has_candidates ? with_choices.push_back(&ride) : add(ride);
    });
    for_each_with_choices(with_choices, [](const CandidateStops& stops) { stops.prefetch(); }, add);
    matches.lap(Stage::kInsertion);
  }
};

}  // namespace

void OrderBook::add(const Item& item, const Order& order, Index key) {
  OrderRow row{times_of(order), PackedPosition(order.pickup), PackedPosition(order.dropoff),
               static_cast<int32_t>(order.direct.duration_ms())};
  if (!map_) row.dropoff.cell = order.dropoff_cell;
  if (order.candidates) {
    row.direct_ms = order.candidates->slack.together_ms;
    spread_ = spread_.joined(Spread::of(order));
  }
  if (key < kFirstSpreadKey || key == kCutOffKey) return index_.add(item, row, order, key);
  const FrontierRow frontier(*order.candidates);
  index_.add(item, row, order, key, &frontier);
}

void OrderBook::put(const std::string& id, const Vector<OrderPtr>& days, Index pickup_cell,
                    Index dropoff_cell) {
  const auto held = lock();
  index_.remove(id);
  for (const OrderPtr& order : days) {
    order->dropoff_cell = dropoff_cell;
    add(order, *order, map_ ? key_on_map(*map_, *order) : pickup_cell);
  }
}

void OrderBook::add_day(const OrderPtr& day) {
  const auto held = lock();
  add(day, *day, key_on_map(map(), *day));
}

Vector<OrderPtr> OrderBook::days_of(const std::string& id) const {
  Vector<Item> items = items_of(id);
  const bool is_of_day = items.empty();
  if (is_of_day) items = items_of(id.substr(0, id.rfind('@')));
  Vector<OrderPtr> days;
  for (const Item& item : items) {
    OrderPtr day = std::const_pointer_cast<Order>(std::static_pointer_cast<const Order>(item));
    if (!is_of_day || booked_id_of(*day) == id) days.push_back(std::move(day));
  }
  return days;
}

void OrderBook::add_reweighted(const Vector<Item>& days, Period period) {
  for (const Item& item : days) {
    const auto& order = *static_cast<const Order*>(item.get());
    if (!period.meets(times_of(order).period())) continue;
    if (const OrderPtr moved = reweighted(*map_, order, snap_radius_m_)) {
      add(moved, *moved, key_on_map(*map_, *moved));
    } else {
      add(item, order, kCutOffKey);
    }
  }
}

Pairs OrderBook::recall(const Vector<TripPtr>& days, Span<bool> covered, double top_speed_mps,
                        double now_s) const {
  Pairs recalled{Pairs::kOrders};
  const Snapshot book = start_search(pickup_period(days, now_s), recalled.counted);
  recalled.counted.may_repeat = days.size() > 1;
  recalled.book_size = book.id_count;
  KeyRanges wanted;
  for (Index cell = 0; cell < covered.size(); ++cell)
    if (covered[cell]) add_key(wanted, cell);
  // A cell newer than the cover was never tested, so it stays in.
  wanted.emplace_back(covered.size(), kNone);

  Candidates candidates;
  for (const TripPtr& trip : days) {
    if (!trip->is_open(now_s)) continue;
    const auto ends_inside = [&](const OrderRow& row) {
      const Index cell = row.dropoff.cell;
      return !trip->has_destination() || cell >= covered.size() || covered[cell];
    };
    const auto dropped = book.gather(pickup_period(*trip, now_s), wanted, candidates, ends_inside);
    recalled.counted.count(Reason::kOutsideArea, dropped.by_key + dropped.by_row);
    // No estimate is faster than the straight line at the top speed.
    const double farthest_m = farthest_drive_m(*trip, top_speed_mps);
    const Point start = trip->places.front().point, end = trip->places.back().point;
    const auto fetch = [](const Ride& ride) {
      __builtin_prefetch(&ride.order->start), __builtin_prefetch(&ride.order->end.z);
    };
    for_each_entry(candidates, fetch, [&](const Ride& ride) {
      if (!ride.is_open(now_s)) return;
      const Order& order = *ride.order;
      const double onward_m =
          trip->has_destination() ? length(order.end - order.start) + length(end - order.end) : 0;
      if (length(order.start - start) + onward_m > farthest_m)
        return recalled.counted.count(Budget(*trip).reason());
      recalled.pairs.emplace_back(trip.get(), &order);
    });
  }
  recalled.counted.lap(Stage::kRecall);
  return recalled;
}

FeasibleMatches OrderBook::search(const Vector<OrderBook*>& books, const Vector<TripPtr>& days,
                                  double now_s) {
  struct Scratch {
    Candidates candidates, with_choices;
    OnlyRiderBatch batch;
    GapQueries roads;
  };
  thread_local const auto scratch = std::make_unique<Scratch>();

  FeasibleMatches matches;
  matches.may_repeat = days.size() > 1;
  size_t id_count = 0;
  for (size_t i = 0; i < days.size(); ++i) {
    const Trip& trip = *days[i];
    OrderBook& book = *books.at(i);
    id_count = book.whole_size();
    if (!trip.is_open(now_s)) continue;
    const Period period = pickup_period(trip, now_s);
    book.cover(book.source().spread().at_doors(period));
    // An order that is written meanwhile may walk further than any before it.
    Spread spread = book.spread();
    Snapshot orders = book.start_search(spread.at_doors(period), matches);
    for (Spread now; !((now = book.spread()) == spread);)
      orders = book.start_search((spread = now).at_doors(period), matches);
    matches.pins.push_back(days[i]);
    scratch->roads.reset(book.map(), trip);
    DaySearch day{orders,
                  trip,
                  now_s,
                  scratch->roads,
                  spread,
                  scratch->candidates,
                  scratch->with_choices,
                  scratch->batch,
                  matches};
    day.recall(book.map());
    day.evaluate();
  }
  matches.finish(id_count);
  return matches;
}

}  // namespace shunlu
