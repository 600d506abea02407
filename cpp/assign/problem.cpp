#include "assign/problem.h"

#include <map>
#include <unordered_set>

#include "book/reweighting.h"
#include "parallel.h"

namespace shunlu {
namespace {

// Live speeds and closures make a trip no longer than this.
constexpr double kLongestDelayS = 3 * 3600;

// Other riders can fill the time that the car would wait for this one.
TripPtr with_longer_wait(const Trip& trip, double dwell_s, double now_s) {
  const auto relaxed = std::make_shared<Trip>(trip);
  if (!trip.has_destination() || room_for_riders(trip) < 2) return relaxed;
  const double factor = trip.hour_factors.greatest(trip.earliest_s, trip.horizon_s(now_s));
  relaxed->limits.max_wait_s +=
      factor * trip.spare_map_s() + 2 * (room_for_riders(trip) - 1) * dwell_s;
  return relaxed;
}

// No plan of the trip has a new pickup outside this.
Period widest_pickup_period(const Trip& trip, double dwell_s, double now_s) {
  Period period = pickup_period(*with_longer_wait(trip, dwell_s, now_s), now_s);
  if (!trip.has_destination()) period.until_s = INFINITY;
  return period;
}

WeightedOrders::Entry entry_of(OrderPtr order) {
  WeightedOrders::Entry entry{std::move(order), {}};
  if (!entry.order || !entry.order->candidates) return entry;
  const CandidateStops& stops = *entry.order->candidates;
  for (const End end : kEnds)
    for (size_t i = 0; i < stops.count(end); ++i)
      entry.candidates[end].push_back(stops.point(end, i));
  return entry;
}

}  // namespace

OrderSelection::OrderSelection(const OrderBook& book, const std::optional<Vector<std::string>>& ids,
                               Period window, double now_s)
    : now_s_(now_s) {
  std::unordered_set<std::string> asked, taken;
  for (const std::string& id : ids ? *ids : book.ids_in(window)) {
    if (!asked.insert(id).second) continue;
    bool is_open = false;
    for (OrderPtr& order : book.days_of(id)) {
      if (!order->is_open(now_s) || order->latest_s < now_s) continue;
      is_open = true;
      if (!window.meets({order->earliest_s, order->latest_s})) continue;
      // A day may be asked for by its own id, and by its route's.
      if (order->is_regular && !taken.insert(booked_id_of(*order)).second) continue;
      longest_dwell_s_ = std::max<double>(longest_dwell_s_, order->dwell_s);
      period_ = period_.joined(pickup_period(*order, now_s));
      orders_.push_back(std::move(order));
    }
    if (ids && !is_open) missing_ids_.push_back(id);
  }
  std::sort(orders_.begin(), orders_.end(), [](const OrderPtr& a, const OrderPtr& b) {
    return std::tie(a->earliest_s, a->id) < std::tie(b->earliest_s, b->id);
  });
}

bool OrderSelection::may_be_in_time_for(const Trip& trip) const {
  Period period = widest_pickup_period(trip, longest_dwell_s_, now_s_);
  period.until_s += kLongestDelayS;
  // With no orders, the answer should still say how many trips were open.
  return orders_.empty() || period.meets(period_);
}

Problem::Problem(Vector<TripPtr> trips, const OrderSelection& orders)
    : trips_(std::move(trips)), now_s_(orders.now_s_), longest_dwell_s_(orders.longest_dwell_s_) {
  Period period;
  for (const TripPtr& trip : trips_)
    period = period.joined(widest_pickup_period(*trip, longest_dwell_s_, now_s_));
  for (const OrderPtr& order : orders.orders_)
    if (trips_.empty() || period.meets(pickup_period(*order, now_s_))) orders_.push_back(order);
}

void Problem::prepare(double snap_radius_m, size_t max_label_bytes, size_t threads) {
  std::map<const Map*, Period> periods;
  for (const TripPtr& trip : trips_)
    periods[trip->map] =
        periods[trip->map].joined(widest_pickup_period(*trip, longest_dwell_s_, now_s_));
  std::map<const Map*, WeightedOrders*> by_map;
  for (const auto& each : periods) {
    const Map& map = *each.first;
    WeightedOrders& made = *weights_.emplace_back(
        std::make_unique<WeightedOrders>(map, max_label_bytes / periods.size()));
    by_map[&map] = &made;
    made.entries.resize(orders_.size());
    parallel_for(orders_.size(), threads, [&](size_t i) {
      check_deadline_at_step(i);
      const OrderPtr& own = orders_[i];
      if (each.second.meets(pickup_period(*own, now_s_)))
        made.entries[i] = entry_of(map.own ? reweighted(map, *own, snap_radius_m) : own);
    });
    for (Index i = 0; i < orders_.size(); ++i) {
      if (!made.entries[i].order) continue;
      made.book.add_day(made.entries[i].order);
      made.numbers[made.entries[i].order.get()] = i;
    }
  }
  for (const TripPtr& trip : trips_) weights_of_trip_.push_back(by_map[trip->map]);
}

FeasibleMatches Problem::search(Index trip, const TripPtr& plan) const {
  return OrderBook::search({&orders_for(trip).book}, {plan}, now_s_);
}

Vector<Index> Problem::recall(Index trip, const Trip& plan) const {
  const FeasibleMatches found = search(trip, with_longer_wait(plan, longest_dwell_s_, now_s_));
  const MatchTable& table = found.all_days.size() ? found.all_days : found.table;
  Vector<Index> orders(table.size());
  for (size_t i = 0; i < table.size(); ++i)
    orders[i] = orders_for(trip).numbers.at(table.keys(i).order);
  std::sort(orders.begin(), orders.end());
  return orders;
}

void PairGraph::add(Index trip, const Vector<Index>& orders) {
  Vector<Index>&known = orders_[trip], added;
  std::set_difference(orders.begin(), orders.end(), known.begin(), known.end(),
                      std::back_inserter(added));
  for (const Index order : added) trips_[order].push_back(trip);
  size_ += added.size();
  const auto middle = known.insert(known.end(), added.begin(), added.end());
  std::inplace_merge(known.begin(), middle, known.end());
}

}  // namespace shunlu
