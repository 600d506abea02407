#include "book/pairs.h"

#include <stdexcept>

#include "book/candidate_tables.h"
#include "book/match_stops.h"
#include "book/reweighting.h"
#include "roads/route.h"

namespace shunlu {
namespace {

// The kernel's work on one pair, roughly. It locates both ends of the ride on the whole route.
double kernel_s(const Trip& trip) { return 10e-9 * trip.route.size() + 40e-9 * trip.gap_count(); }
constexpr double kChunkS = 0.005;

struct Roads {
  const Map& map;
  const Vector<SnappedPoint>& places;
  const Order& order;

  LiveCost to_pickup(size_t gap) const { return live_route_cost(map, places[gap], order.pickup); }
  LiveCost to_dropoff(size_t gap) const { return live_route_cost(map, places[gap], order.dropoff); }
  LiveCost from_pickup(size_t gap) const {
    return live_route_cost(map, order.pickup, places[gap + 1]);
  }
  LiveCost from_dropoff(size_t gap) const {
    return live_route_cost(map, order.dropoff, places[gap + 1]);
  }
};

// Calls `on(trip, order, itinerary, reroutes)`.
template <class Visitor>
void for_each_pair(const Pairs& all, double now_s, Visitor&& on) {
  if (!all.is_measured())
    throw std::logic_error("the pairs have been neither routed nor estimated");
  std::optional<Itinerary> base;
  size_t first_gap = 0, step = 0;
  for (const auto& [trip, order] : all.pairs) {
    check_deadline_at_step(step++);
    if (!base || &base->trip() != trip) base.emplace(*trip, now_s);
    on(trip, order, *base, &all.reroutes[first_gap]);
    first_gap += trip->gap_count();
  }
}

bool has_offered_stops(const Trip& trip, const Order& order, const OfferedStops& offered) {
  return std::all_of(std::begin(kEnds), std::end(kEnds), [&](End end) {
    return !offered[end] || offered_within_m(trip, order, end, *offered[end]) >= 0;
  });
}

// An order that a closure cuts off stays on the map's own weights, with no reroute that works.
bool has_choices(const Trip& trip, const Order& order) {
  return order.candidates && order.candidates->map() == trip.map;
}

CandidateTables tables_of(const Trip* const& trip, const Order& order) {
  CandidateTables tables;
  tables.reset(*trip->map, *order.candidates, {&trip, 1});
  return tables;
}

}  // namespace

Pairs all_pairs(const Vector<TripPtr>& trips, const Vector<OrderPtr>& orders, double now_s,
                OfferedStops offered) {
  Pairs all{Pairs::kOrders};
  all.offered = offered;
  all.counted.may_repeat = trips.size() > 1 || orders.size() > 1;
  for (const TripPtr& trip : trips)
    for (const OrderPtr& order : orders)
      if (trip->is_open(now_s) && order->is_open(now_s))
        all.pairs.emplace_back(trip.get(), order.get());
  return all;
}

Pairs::Geometry Pairs::geometry() const {
  Geometry geometry;
  auto& [points, stations, trips, rides] = geometry;
  const Trip* copied = nullptr;
  double work_s = 0;
  for (size_t i = measured_count; i < size() && work_s < kChunkS; ++i) {
    const auto [trip, order] = pairs[i];
    work_s += kernel_s(*trip);
    if (trip != copied) {
      points.insert(points.end(), trip->route.begin(), trip->route.end());
      stations.insert(stations.end(), trip->stations.begin(), trip->stations.end());
      trips.push_back({points.size(), stations.size(), rides.size(), trip->gap_count()});
      copied = trip;
    }
    rides.push_back({order->start, order->end});
    trips.back()[2] = rides.size();
  }
  check_deadline(work_s);
  return geometry;
}

void Pairs::route(const Trip& trip, const Map& map, double snap_radius_m) {
  const LiveCost none = LiveCost::unreachable();
  for (; !is_measured() && pairs[measured_count].first == &trip; ++measured_count) {
    check_deadline();
    reroutes.resize(reroutes.size() + trip.gap_count(), {none, none, none, none, none});
    const Order*& order = pairs[measured_count].second;
    if (map.own) {
      const OrderPtr& moved =
          reweighted_orders.emplace_back(reweighted(map, *order, snap_radius_m));
      if (!moved) continue;
      order = moved.get();
    }
    if (order->candidates) continue;
    fill_reroutes(trip, *order, Roads{map, trip.places, *order},
                  &reroutes[reroutes.size() - trip.gap_count()]);
  }
}

void Pairs::estimate(Span<double> metres, double speed_mps) {
  // Beyond this, a sum of costs could overflow.
  const double longest_m = 1e6 * speed_mps;
  const auto cost = [&](size_t i) {
    return metres[i] < longest_m ? Cost::of(metres[i] / speed_mps, metres[i])
                                 : LiveCost::unreachable();
  };
  if (measured_count == 0) {
    size_t gap_count = 0;
    for (const auto& pair : pairs) gap_count += pair.first->gap_count();
    reroutes.reserve(gap_count);
  }
  for (size_t i = 0; i < metres.size(); ++measured_count) {
    if (is_measured() || i + 5 * pairs[measured_count].first->gap_count() > metres.size())
      throw std::invalid_argument("the lengths are not those of the pairs' gaps");
    for (size_t gap = 0; gap < pairs[measured_count].first->gap_count(); ++gap, i += 5)
      reroutes.push_back({cost(i), cost(i + 1), cost(i + 2), cost(i + 3), cost(i + 4)});
  }
}

FeasibleMatches Pairs::matches(double now_s) const {
  FeasibleMatches matches = counted;
  matches.last_lap = std::chrono::steady_clock::now();
  for_each_pair(*this, now_s, [&](auto& trip, auto& order, auto& base, auto* gaps) {
    const Listing& item = listed == kOrders ? static_cast<const Listing&>(*order) : *trip;
    if (!has_offered_stops(*trip, *order, offered)) return matches.count(Reason::kStopNotOffered);
    if (!has_choices(*trip, *order))
      return matches.add(item, *trip, *order, best_insertion(base, *order, gaps));
    CandidateTables tables = tables_of(trip, *order);
    matches.add(item, *trip, *order,
                CandidateSearch().best_insertion(base, *order, tables, offered));
  });
  matches.lap(Stage::kInsertion);
  matches.finish(book_size);
  return matches;
}

Vector<Obstacle> Pairs::obstacles(double now_s) const {
  // Of a regular route's days, the one nearest in time explains the most.
  const auto distance_s = [](const Trip& trip, const Order& order) {
    return std::max({trip.earliest_s - order.latest_s, order.earliest_s - trip.latest_s, 0.0});
  };
  Vector<Obstacle> nearest;
  double least_s = INFINITY;
  for_each_pair(*this, now_s, [&](auto& trip, auto& order, auto& base, auto* gaps) {
    if (distance_s(*trip, *order) >= least_s) return;
    least_s = distance_s(*trip, *order);
    if (!has_offered_stops(*trip, *order, offered)) {
      nearest = {{Reason::kStopNotOffered, 0, 0, order->id, {}, {}}};
    } else if (has_choices(*trip, *order)) {
      CandidateTables tables = tables_of(trip, *order);
      nearest = CandidateSearch().explain(base, *order, tables, offered);
    } else {
      nearest = explain(base, *order, gaps);
    }
  });
  return nearest;
}

}  // namespace shunlu
