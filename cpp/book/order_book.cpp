#include "book/order_book.h"

#include "book/bound.h"

namespace shunlu {
namespace {

// A trip's gaps, for `might_fit`.
struct GapFloors {
  Floors from_start, to_end;
  int64_t leg_ms;
};

// The roads out of the start, and into the end, of each of a trip's gaps.
struct TripReach {
  std::array<Reach, kMaxStops + 1> from_start, to_end;
  std::array<GapFloors, kMaxStops + 1> floors;

  void aim(const Map& map, const Trip& trip, size_t lookups) {
    for (size_t gap = 0; gap < trip.gap_count(); ++gap) {
      from_start[gap].aim(map, trip.places[gap], Reach::kFrom, lookups);
      if (gap < trip.legs.size()) to_end[gap].aim(map, trip.places[gap + 1], Reach::kTo, lookups);
      floors[gap] = {from_start[gap].floors(), to_end[gap].floors(), trip.leg(gap).duration_ms()};
    }
  }
};

struct Bounds {
  const GapFloors* at;
  Mark pickup, dropoff;

  int64_t leg(size_t gap) const { return at[gap].leg_ms; }
  int64_t to_pickup(size_t gap) const { return at[gap].from_start.to(pickup); }
  int64_t to_dropoff(size_t gap) const { return at[gap].from_start.to(dropoff); }
  int64_t from_pickup(size_t gap) const { return at[gap].to_end.from(pickup); }
  int64_t from_dropoff(size_t gap) const { return at[gap].to_end.from(dropoff); }
};

// A cell newer than the cover was never tested, so it stays in.
auto is_in(Span<bool> covered) {
  return [covered](Index cell) { return cell >= covered.size() || covered[cell]; };
}

struct Roads {
  const TripReach& reach;
  const Ride& ride;

  Cost to_pickup(size_t gap) const { return reach.from_start[gap].cost(ride.pickup); }
  Cost to_dropoff(size_t gap) const { return reach.from_start[gap].cost(ride.dropoff); }
  Cost from_pickup(size_t gap) const { return reach.to_end[gap].cost(ride.pickup); }
  Cost from_dropoff(size_t gap) const { return reach.to_end[gap].cost(ride.dropoff); }
};

}  // namespace

void OrderBook::put(const std::string& id, const Vector<OrderPtr>& days, Index pickup_cell,
                    Index dropoff_cell) {
  const std::unique_lock lock(mutex_);
  shelves_.remove(id);
  for (const OrderPtr& order : days) {
    order->dropoff.cell = dropoff_cell;
    const OrderRow row{{second_before(order->earliest_s), second_after(order->latest_s)},
                       Mark(order->pickup),
                       Mark(order->dropoff),
                       static_cast<int32_t>(order->direct.duration_ms()),
                       dropoff_cell};
    shelves_.add(order, row, *order, pickup_cell);
  }
}

Pairs OrderBook::recall(const Vector<TripPtr>& days, Span<bool> covered, double now_s) const {
  const std::shared_lock lock(mutex_);
  Pairs recalled{Pairs::kOrders, {}, {}, shelves_.id_count(), {}};
  recalled.counted.pin = shelves_.pin();
  Candidates candidates;
  for (const TripPtr& trip : days) {
    if (!trip->is_open(now_s)) continue;
    const auto ends_inside = [&](const OrderRow& row) {
      return !trip->has_destination() || is_in(covered)(row.dropoff_cell);
    };
    const Dropped dropped = gather(std::max(trip->earliest_s, now_s), trip->horizon_s(now_s),
                                   is_in(covered), ends_inside, candidates);
    recalled.counted.count(Reason::kOutsideArea, dropped.by_cell + dropped.by_row);
    for_each_entry(candidates, [&](const Ride& ride) {
      if (ride.is_open(now_s)) recalled.pairs.emplace_back(trip.get(), ride.order);
    });
  }
  recalled.counted.lap(Stage::kRecall);
  return recalled;
}

Fits OrderBook::search(const Map& map, const Vector<TripPtr>& days, Span<bool> covered,
                       double now_s) const {
  struct Scratch {
    Candidates candidates;
    TripReach reach;
    Reroute reroutes[kMaxStops + 1];
  };
  thread_local const auto owned = std::make_unique<Scratch>();
  Scratch& scratch = *owned;

  const std::shared_lock lock(mutex_);
  Fits fits;
  fits.pin = shelves_.pin();
  size_t aimed_for = 0;
  for (const TripPtr& trip : days) {
    const double from_s = std::max(trip->earliest_s, now_s), until_s = trip->horizon_s(now_s);
    if (!trip->is_open(now_s)) continue;
    size_t lookups = 0;
    shelves_.for_each_shelf(from_s, until_s, [&](const auto& shelf) {
      lookups += is_in(covered)(shelf.cell) * shelf.rows.size() * days.size();
    });
    // Every day has the same places.
    if (lookups >= 2 * aimed_for) scratch.reach.aim(map, *trip, aimed_for = lookups);
    fits.lap(Stage::kReach);

    const Budget budget(*trip);
    const auto recall = [&](auto passes) {
      return gather(from_s, until_s, is_in(covered), passes, scratch.candidates);
    };
    const GapFloors* const floors = scratch.reach.floors.data();
    // Most trips are plain drives. With that spelled out, the compiler keeps all in registers.
    const Dropped dropped =
        trip->stops.empty() && trip->has_destination()
            ? recall([only = *floors, budget_ms = budget.ms](const OrderRow& row) {
                return least_added_ms(1, row.direct_ms, Bounds{&only, row.pickup, row.dropoff}) <=
                       budget_ms;
              })
            : recall([floors, budget, gap_count = trip->gap_count()](const OrderRow& row) {
                return might_fit(gap_count, budget, row.direct_ms,
                                 Bounds{floors, row.pickup, row.dropoff});
              });
    fits.count(Reason::kOutsideArea, dropped.by_cell);
    fits.count(budget.reason(), dropped.by_row);
    fits.lap(Stage::kRecall);

    const Itinerary base(*trip, now_s);
    fits.reserve_more(scratch.candidates.size());
    for_each_entry(scratch.candidates, [&](const Ride& ride) {
      if (!ride.is_open(now_s)) return;
      fill_reroutes(*trip, ride, Roads{scratch.reach, ride}, scratch.reroutes);
      fits.add(*ride.order, *trip, ride, best_insertion(base, ride, scratch.reroutes));
    });
    fits.lap(Stage::kInsertion);
  }
  fits.finish(shelves_.id_count());
  return fits;
}

}  // namespace shunlu
