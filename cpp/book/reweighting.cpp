#include "book/reweighting.h"

#include <tuple>
#include <utility>

#include "roads/route.h"
#include "roads/snapping.h"
#include "walking/booked_walk.h"

namespace shunlu {
namespace {

using Doors = CandidateStops::OpenDoors;

Doors doors_on(const Map& map, const Order& own, double radius_m) {
  return {reweighted(map, own.door(kPickup), radius_m),
          reweighted(map, own.door(kDropoff), radius_m)};
}

bool are_cut_off(const Map& map, const Doors& doors) {
  const auto& [pickup, dropoff] = doors;
  return !pickup || !dropoff || !route_cost(map, *pickup, *dropoff).reachable();
}

// Gives a copy of the order at those doors, with its direct ride unchanged. Null if one is missing.
OrderPtr moved_to(const Map& map, const Order& own, const Doors& doors) {
  const auto& [pickup, dropoff] = doors;
  if (!pickup || !dropoff) return nullptr;
  const OrderPtr order = Order::copy_of(own);
  order->pickup = *pickup, order->start = pickup->point, order->doors[kPickup] = {&map, *pickup};
  order->dropoff = *dropoff, order->end = dropoff->point, order->doors[kDropoff] = {&map, *dropoff};
  return order;
}

// The same, with the direct ride routed again. Null if there is none.
OrderPtr between(const Map& map, const Order& own, const Doors& doors) {
  const OrderPtr order = moved_to(map, own, doors);
  if (!order) return nullptr;
  const LiveCost direct = live_route_cost(map, order->pickup, order->dropoff);
  // Both stops may have moved to one point.
  if (!direct.reachable() || direct.distance_m() == 0) return nullptr;
  order->direct = direct.cost();
  order->direct_measured_ms = direct.measured_ms;
  order->is_measured = direct.measured_ms > 0;
  return order;
}

OrderPtr booked_order(const Map& map, const OrderPtr& own, double radius_m) {
  const OrderPtr order = between(map, *own, doors_on(map, *own, radius_m));
  // The time that a rider has spent on board stays spent, however fast those roads are now.
  return !order || (own->picked_up_s && order->direct < own->direct) ? own : order;
}

// A moving car that faces a closure turns round where it is.
std::optional<SnappedPoint> start_of(const Map& map, const Trip& trip, double radius_m) {
  const auto start = reweighted(map, trip.places[0], radius_m);
  if (!trip.is_under_way || !trip.places[0].has_heading) return start;
  const auto next = trip.legs.empty() ? start : reweighted(map, trip.places[1], radius_m);
  if (start && (!next || route_cost(map, *start, *next).reachable())) return start;
  return snap(map, {trip.places[0].query.place, std::nullopt, SnapTo::kAnyRoad}, radius_m);
}

void reweight_legs(const Map& map, double radius_m, Trip& trip) {
  const auto start = start_of(map, trip, radius_m);
  if (start) trip.places[0] = *start;
  trip.cut_off[0] = !start;
  Vector<SnappedPoint> moved = trip.places;
  for (size_t i = 1; i < moved.size(); ++i) {
    const auto place = reweighted(map, moved[i], radius_m);
    trip.cut_off[i] = !place;
    if (place) moved[i] = *place;
  }
  choose_directions(map, moved, trip.stops.size());
  for (size_t reached = 0, i = 1; i < moved.size(); ++i) {
    const LiveCost leg = start && !trip.cut_off[i]
                             ? live_route_cost(map, trip.places[reached], moved[i])
                             : LiveCost::unreachable();
    trip.cut_off[i] = !leg.reachable();
    if (trip.cut_off[i]) continue;
    trip.places[i] = moved[i];
    if (reached + 1 == i) trip.legs[i - 1] = leg;
    reached = i;
  }
  trip.start = trip.places.front().point;
  trip.end = trip.places.back().point;
}

// A rider walks to wherever a closure has moved the stop, and the times at the doors stay.
void measure_moved_walks(const Map& map, const Trip& own, double radius_m, Trip& trip) {
  for (size_t i = 0; i < trip.stops.size(); ++i) {
    auto& [rider, is_pickup, walk] = trip.stops[i];
    const SnappedPoint& place = trip.places[i + 1];
    if (!walk || length(place.point - own.places[i + 1].point) <= kSameStopM) continue;
    // A walk of 0 means the door.
    const double walk_m = std::max(booked_walk_m(map, walk->door, place, radius_m), 0.1);
    const double longer_s = (walk_m - std::exchange(walk->distance_m, walk_m)) / walk->speed_mps;
    Order& order = *(trip.booked[rider] = Order::copy_of(*trip.booked[rider]));
    if (is_pickup) {
      walk->pickup_times.ready_from_s += longer_s;
      walk->pickup_times.ready_until_s += longer_s;
      order.set_window(walk->pickup_times);
    } else {
      order.arrive_by_s -= longer_s;
    }
  }
}

// The cost from a trip's start straight to its destination.
LiveCost onward(const Map& map, const Trip& trip) {
  return trip.stops.empty() ? trip.legs[0]
                            : live_route_cost(map, trip.places[0], trip.places.back());
}

// The cost of the drive so far, and of the solo drive. None if a closure has since cut either.
std::optional<std::pair<LiveCost, LiveCost>> driven_and_solo(const Map& map, const Trip& trip,
                                                             double radius_m) {
  Vector<SnappedPoint> passed;
  for (const SnappedPoint& place : trip.passed) {
    const auto moved = reweighted(map, place, radius_m);
    if (!moved) return std::nullopt;
    passed.push_back(*moved);
  }
  passed.push_back(trip.places[0]);
  LiveCost driven{};
  for (size_t i = 1; i < passed.size() && driven.reachable(); ++i)
    driven += live_route_cost(map, passed[i - 1], passed[i]);
  const LiveCost solo = live_route_cost(map, passed[0], trip.places.back());
  if (!driven.reachable() || !solo.reachable()) return std::nullopt;
  return std::pair(driven, solo);
}

// New orders go by the detour on these weights, which stays the same while the car follows its
// plan. But the roads behind it may have changed since it drove them, so its plan is excused
// whatever it has spent beyond its detour on the map's own weights.
void reweight_behind(const Map& map, const Trip& own, double radius_m, Trip& trip) {
  const LiveCost ahead = onward(map, trip), own_ahead = onward(*map.own, own);
  if (!ahead.reachable() || !own_ahead.reachable()) return;
  const LiveCost own_spent = own.driven + own_ahead - own.solo;
  if (const auto costs = driven_and_solo(map, trip, radius_m)) {
    std::tie(trip.driven, trip.solo) = *costs;
    trip.excused = std::max(trip.driven + ahead - trip.solo - own_spent, LiveCost());
  } else {
    trip.solo = std::max(own.driven + ahead - own_spent, LiveCost());
    trip.driven = trip.solo + own_spent - ahead;
  }
}

}  // namespace

OrderPtr reweighted(const Map& map, const Order& own, double snap_radius_m) {
  const CandidateStops* const stops = own.candidates.get();
  const Doors doors = doors_on(map, own, snap_radius_m);
  OrderPtr order = between(map, own, doors);
  if (!order && stops && stops->walks() && are_cut_off(map, doors))
    order = moved_to(map, own, stops->nearest_ride(map, doors));
  if (!order) return nullptr;
  order->set_candidates(
      CandidateStops::reweighted(map, stops, doors, {order->door(kPickup), order->door(kDropoff)}));
  return order;
}

TripPtr reweighted(const Map& map, const Trip& own, double snap_radius_m) {
  const auto trip = std::make_shared<Trip>(own);
  trip->map = &map;
  trip->hour_factors = own.hour_factors.with_live_factor(map.live_factor);
  for (OrderPtr& order : trip->booked) order = booked_order(map, order, snap_radius_m);
  reweight_legs(map, snap_radius_m, *trip);
  measure_moved_walks(map, own, snap_radius_m, *trip);
  if (trip->cut_off.any() || !trip->has_destination()) return trip;
  if (trip->is_under_way) {
    reweight_behind(map, own, snap_radius_m, *trip);
  } else {
    // Only a free turn at a stop may lead on from a one-way road that has been closed.
    const LiveCost solo = onward(map, *trip);
    trip->solo = solo.reachable() ? solo : trip->remaining();
  }
  return trip;
}

}  // namespace shunlu
