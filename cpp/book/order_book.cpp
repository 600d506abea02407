#include "book/order_book.h"

#include "book/bound.h"

namespace shunlu {
namespace {

// The roads out of the start, and into the end, of each of a trip's gaps.
struct TripReach {
  std::array<Reach, kMaxStops + 1> from_start, to_end;
  std::array<int64_t, kMaxStops + 1> leg_ms;

  void aim(const Map& map, const Trip& trip, size_t lookups) {
    for (size_t gap = 0; gap < trip.gap_count(); ++gap) {
      from_start[gap].aim(map, trip.places[gap], Reach::kFrom, lookups);
      if (gap < trip.legs.size()) to_end[gap].aim(map, trip.places[gap + 1], Reach::kTo, lookups);
      leg_ms[gap] = trip.leg(gap).duration_ms();
    }
  }
};

struct Bounds {
  const TripReach& reach;
  const Mark &pickup, &dropoff;

  int64_t leg(size_t gap) const { return reach.leg_ms[gap]; }
  int64_t to_pickup(size_t gap) const { return reach.from_start[gap].at_least_ms(pickup); }
  int64_t to_dropoff(size_t gap) const { return reach.from_start[gap].at_least_ms(dropoff); }
  int64_t from_pickup(size_t gap) const { return reach.to_end[gap].at_least_ms(pickup); }
  int64_t from_dropoff(size_t gap) const { return reach.to_end[gap].at_least_ms(dropoff); }
};

struct Roads {
  const TripReach& reach;
  const Order& order;

  Cost to_pickup(size_t gap) const { return reach.from_start[gap].cost(order.pickup); }
  Cost to_dropoff(size_t gap) const { return reach.from_start[gap].cost(order.dropoff); }
  Cost from_pickup(size_t gap) const { return reach.to_end[gap].cost(order.pickup); }
  Cost from_dropoff(size_t gap) const { return reach.to_end[gap].cost(order.dropoff); }
};

}  // namespace

void OrderBook::put(const std::string& id, const Vector<OrderPtr>& days, Index pickup_cell,
                    Index dropoff_cell) {
  const std::unique_lock lock(mutex_);
  shelves_.remove(id);
  for (const OrderPtr& order : days) {
    const OrderRow row{order->earliest_s,
                       order->latest_s,
                       mark_of(order->pickup),
                       mark_of(order->dropoff),
                       static_cast<int32_t>(order->direct.duration_ms()),
                       dropoff_cell};
    shelves_.add(order, row, pickup_cell);
  }
}

void OrderBook::recall(const Trip& trip, Span<bool> covered, double now_s,
                       Vector<Candidate>& candidates, Fits& fits) const {
  candidates.clear();
  if (!trip.is_open(now_s)) return;
  // A cell newer than the cover was never tested, so it stays in.
  const auto is_covered = [&](Index cell) { return cell >= covered.size() || covered[cell]; };
  fits.count(Reason::kOutsideArea, gather(std::max(trip.earliest_s, now_s), trip.horizon_s(now_s),
                                          is_covered, candidates));
  if (trip.has_destination())
    fits.count(Reason::kOutsideArea,
               keep_if(candidates, [&](Candidate c) { return is_covered(c.row->dropoff_cell); }));
}

Pairs OrderBook::recall(const Vector<TripPtr>& days, Span<bool> covered, double now_s) const {
  const std::shared_lock lock(mutex_);
  Pairs recalled{Pairs::kOrders, {}, {}, shelves_.size(), {}};
  Vector<Candidate> candidates;
  for (const TripPtr& trip : days) {
    recall(*trip, covered, now_s, candidates, recalled.counted);
    for_each_item(candidates, [&](const OrderPtr& order) {
      if (order->opens_s <= now_s) recalled.pairs.emplace_back(trip, order);
    });
  }
  recalled.counted.lap(Stage::kRecall);
  return recalled;
}

Fits OrderBook::search(const Map& map, const Vector<TripPtr>& days, Span<bool> covered,
                       double now_s) const {
  struct Scratch {
    Vector<Candidate> candidates;
    TripReach reach;
    Reroute reroutes[kMaxStops + 1];
  };
  thread_local const auto owned = std::make_unique<Scratch>();
  Scratch& scratch = *owned;

  const std::shared_lock lock(mutex_);
  Fits fits;
  bool is_aimed = false;
  for (const TripPtr& trip : days) {
    recall(*trip, covered, now_s, scratch.candidates, fits);
    fits.lap(Stage::kRecall);
    if (scratch.candidates.empty()) continue;

    // Every day has the same places.
    if (!is_aimed) scratch.reach.aim(map, *trip, scratch.candidates.size() * days.size());
    is_aimed = true;
    fits.lap(Stage::kReach);

    const Budget budget(*trip);
    const size_t gap_count = trip->gap_count();
    fits.count(budget.reason(), keep_if(scratch.candidates, [&](Candidate c) {
                 const OrderRow& row = *c.row;
                 return might_fit(gap_count, budget, row.direct_ms,
                                  Bounds{scratch.reach, row.pickup, row.dropoff});
               }));
    fits.lap(Stage::kBound);

    const Itinerary base(*trip, now_s);
    fits.reserve_more(scratch.candidates.size());
    for_each_item(scratch.candidates, [&](const OrderPtr& order) {
      if (now_s < order->opens_s) return;
      fill_reroutes(*trip, *order, Roads{scratch.reach, *order}, scratch.reroutes);
      fits.add(order, *trip, best_insertion(base, *order, scratch.reroutes));
    });
    fits.lap(Stage::kInsertion);
  }
  fits.finish(shelves_.size());
  return fits;
}

}  // namespace shunlu
