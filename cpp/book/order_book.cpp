#include "book/order_book.h"

#include "book/trip_roads.h"

namespace shunlu {
namespace {

// A cell newer than the cover was never tested, so it stays in.
auto is_in(Span<bool> covered) {
  return [covered](Index cell) { return cell >= covered.size() || covered[cell]; };
}

bool have_same_places(const Trip& a, const Trip& b) {
  const auto key = [](const EdgePosition& position) {
    return std::tie(position.link, position.junction, position.offset[0], position.offset[1],
                    position.faces[0], position.faces[1], position.has_heading);
  };
  return a.stops.size() == b.stops.size() &&
         std::equal(a.places.begin(), a.places.end(), b.places.begin(), b.places.end(),
                    [&](const EdgePosition& x, const EdgePosition& y) { return key(x) == key(y); });
}

using OrderSnapshot = Snapshot<OrderRow, Ride>;

// The memory that a thread reuses from one search to the next.
struct Scratch {
  OrderSnapshot::Candidates candidates;
  PerGapQueries per_gap;
  BatchedGapQueries batched;
  const Trip* prepared_trip = nullptr;  // the day of this search that `per_gap` was reset for
  size_t prepared_lookups = 0;

  // The days of a regular trip share their places, unless they have bookings. So they can share
  // one set of queries, until a day has so many more lookups that a sweep might pay.
  void prepare_per_gap(const Map& map, const Trip& trip, size_t lookups) {
    if (prepared_trip && lookups < 2 * prepared_lookups && have_same_places(*prepared_trip, trip))
      return;
    per_gap.reset(map, trip, lookups);
    prepared_trip = &trip;
    prepared_lookups = lookups;
  }
};

// The search for one day of a trip. `recall` fills `candidates` with the orders that pass the
// filters on time, area and lower bounds. `evaluate` finds the exact best insertion of each.
struct DaySearch {
  const OrderSnapshot& book;
  const Trip& trip;
  Period period;
  Span<bool> covered;
  double now_s;
  OrderSnapshot::Candidates& candidates;
  FeasibleMatches& matches;

  void recall(const BatchedGapQueries& roads) {
    gather([&roads](const OrderRow& row, bool is_in_time) {
      return is_in_time && roads.may_be_feasible(row.pickup, row.dropoff, row.direct_ms);
    });
  }

  void recall(PerGapQueries& roads) {
    const PerGapQueries::GapLowerBounds* const by_gap = roads.lower_bounds(trip);
    const Budget budget(trip);
    if (trip.stops.empty() && trip.has_destination()) {
      // Most trips are plain drives. With that spelled out, the compiler keeps all in registers.
      gather([only = *by_gap, budget](const OrderRow& row, bool is_in_time) {
        const PerGapQueries::Bounds bounds{&only, row.pickup, row.dropoff};
        return is_in_time & (least_added_ms(1, row.direct_ms, bounds) <= budget.ms);
      });
    } else {
      gather([by_gap, budget, gaps = trip.gap_count()](const OrderRow& row, bool is_in_time) {
        const PerGapQueries::Bounds bounds{by_gap, row.pickup, row.dropoff};
        return is_in_time && may_be_feasible(gaps, budget, row.direct_ms, bounds);
      });
    }
  }

  template <class Roads>
  void evaluate(const Roads& roads) {
    const Itinerary base(trip, now_s);
    matches.reserve_more(candidates.size());
    size_t next = 0;
    for_each_entry(candidates, [&](const Ride& ride) {
      if (++next < candidates.size()) roads.prefetch(trip, *candidates[next]);
      if (ride.is_open(now_s))
        matches.add(*ride.order, trip, ride, roads.best_insertion(base, ride));
    });
    matches.lap(Stage::kInsertion);
  }

  template <class Filter>
  void gather(Filter passes) {
    matches.lap(Stage::kOneToMany);
    const auto dropped = book.gather(period, is_in(covered), passes, candidates);
    matches.count(Reason::kOutsideArea, dropped.by_cell);
    matches.count(Budget(trip).reason(), dropped.by_row);
    matches.lap(Stage::kRecall);
  }
};

}  // namespace

void OrderBook::put(const std::string& id, const Vector<OrderPtr>& days, Index pickup_cell,
                    Index dropoff_cell) {
  const auto held = lock();
  index_.remove(id);
  for (const OrderPtr& order : days) {
    order->dropoff.cell = dropoff_cell;
    const OrderRow row{{second_before(order->earliest_s), second_after(order->latest_s)},
                       PackedPosition(order->pickup),
                       PackedPosition(order->dropoff),
                       static_cast<int32_t>(order->direct.duration_ms()),
                       dropoff_cell};
    index_.add(order, row, *order, pickup_cell);
  }
}

Pairs OrderBook::recall(const Vector<TripPtr>& days, Span<bool> covered, double now_s) const {
  Pairs recalled{Pairs::kOrders};
  const Snapshot book = start_search(days, now_s, recalled.counted);
  recalled.book_size = book.id_count;
  Candidates candidates;
  for (const TripPtr& trip : days) {
    if (!trip->is_open(now_s)) continue;
    const auto ends_inside = [&](const OrderRow& row, bool is_in_time) {
      return is_in_time && (!trip->has_destination() || is_in(covered)(row.dropoff_cell));
    };
    const auto dropped =
        book.gather(pickup_period(*trip, now_s), is_in(covered), ends_inside, candidates);
    recalled.counted.count(Reason::kOutsideArea, dropped.by_cell + dropped.by_row);
    for_each_entry(candidates, [&](const Ride& ride) {
      if (ride.is_open(now_s)) recalled.pairs.emplace_back(trip.get(), ride.order);
    });
  }
  recalled.counted.lap(Stage::kRecall);
  return recalled;
}

FeasibleMatches OrderBook::search(const Map& map, const Vector<TripPtr>& days, Span<bool> covered,
                                  double now_s) const {
  thread_local const auto scratch = std::make_unique<Scratch>();
  scratch->prepared_trip = nullptr;

  FeasibleMatches matches;
  const Snapshot book = start_search(days, now_s, matches);
  for (const TripPtr& trip : days) {
    if (!trip->is_open(now_s)) continue;
    const Period period = pickup_period(*trip, now_s);
    const size_t lookups =
        expected_lookups_for(book.count_rows(period, is_in(covered)) * days.size());
    DaySearch day{book, *trip, period, covered, now_s, scratch->candidates, matches};
    if (BatchedGapQueries::suits(map, *trip, lookups)) {
      scratch->batched.reset(map, *trip, now_s);
      day.recall(scratch->batched);
      day.evaluate(scratch->batched);
    } else {
      scratch->prepare_per_gap(map, *trip, lookups);
      day.recall(scratch->per_gap);
      day.evaluate(scratch->per_gap);
    }
  }
  matches.finish(book.id_count);
  return matches;
}

}  // namespace shunlu
