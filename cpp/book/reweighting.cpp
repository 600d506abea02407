#include "book/reweighting.h"

#include <tuple>

#include "roads/route.h"
#include "roads/snapping.h"

namespace shunlu {
namespace {

// It moves `start` and `end` with their stops.
std::optional<Ride> ride_of(const Map& map, const Order& order, double radius_m, Point& start,
                            Point& end) {
  const auto moves = [&](EdgePosition& position, const SnapQuery& query, Point& point) {
    if (!has_changed(map, position)) return true;
    const auto snapped = snap(map, query, radius_m);
    if (snapped) position = *snapped, point = snapped->point;
    return snapped.has_value();
  };
  Ride ride = order;
  if (!moves(ride.pickup, order.pickup_query, start) ||
      !moves(ride.dropoff, order.dropoff_query, end))
    return std::nullopt;
  ride.direct = route_cost(map, ride.pickup, ride.dropoff);
  // Both stops may have moved to one point.
  if (!ride.direct.reachable() || ride.direct.distance_m() == 0) return std::nullopt;
  return ride;
}

OrderPtr booked_order(const Map& map, const OrderPtr& own, double radius_m) {
  const OrderPtr order = reweighted(map, *own, radius_m);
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
  for (size_t reached = 0, i = 1; i < trip.places.size(); ++i) {
    const auto place = reweighted(map, trip.places[i], radius_m);
    const Cost leg =
        start && place ? route_cost(map, trip.places[reached], *place) : Cost::unreachable();
    trip.cut_off[i] = !leg.reachable();
    if (trip.cut_off[i]) continue;
    trip.places[i] = *place;
    if (reached + 1 == i) trip.legs[i - 1] = leg;
    reached = i;
  }
  trip.start = trip.places.front().point;
  trip.end = trip.places.back().point;
}

// The cost from a trip's start straight to its destination.
Cost onward(const Map& map, const Trip& trip) {
  return trip.stops.empty() ? trip.legs[0] : route_cost(map, trip.places[0], trip.places.back());
}

// The cost of the drive so far, and of the solo drive. None if a closure has since cut either.
std::optional<std::pair<Cost, Cost>> driven_and_solo(const Map& map, const Trip& trip,
                                                     double radius_m) {
  Vector<SnappedPoint> passed;
  for (const SnappedPoint& place : trip.passed) {
    const auto moved = reweighted(map, place, radius_m);
    if (!moved) return std::nullopt;
    passed.push_back(*moved);
  }
  passed.push_back(trip.places[0]);
  Cost driven{};
  for (size_t i = 1; i < passed.size() && driven.reachable(); ++i)
    driven += route_cost(map, passed[i - 1], passed[i]);
  const Cost solo = route_cost(map, passed[0], trip.places.back());
  if (!driven.reachable() || !solo.reachable()) return std::nullopt;
  return std::pair(driven, solo);
}

// New orders go by the detour on these weights, which stays the same while the car follows its
// plan. But the roads behind it may have changed since it drove them, so its plan is excused
// whatever it has spent beyond its detour on the map's own weights.
void reweight_behind(const Map& map, const Trip& own, double radius_m, Trip& trip) {
  const Cost ahead = onward(map, trip), own_ahead = onward(*map.own, own);
  if (!ahead.reachable() || !own_ahead.reachable()) return;
  const Cost own_spent = own.driven + own_ahead - own.solo;
  if (const auto costs = driven_and_solo(map, trip, radius_m)) {
    std::tie(trip.driven, trip.solo) = *costs;
    trip.excused = std::max(trip.driven + ahead - trip.solo - own_spent, Cost());
  } else {
    trip.solo = std::max(own.driven + ahead - own_spent, Cost());
    trip.driven = trip.solo + own_spent - ahead;
  }
}

}  // namespace

std::optional<Ride> reweighted_ride(const Map& map, const Order& order, double snap_radius_m) {
  Point start, end;
  return ride_of(map, order, snap_radius_m, start, end);
}

OrderPtr reweighted(const Map& map, const Order& order, double snap_radius_m) {
  Listing listing = order;
  const auto ride = ride_of(map, order, snap_radius_m, listing.start, listing.end);
  return ride ? std::make_shared<Order>(order, *ride, std::move(listing)) : nullptr;
}

TripPtr reweighted(const Map& map, const Trip& own, double snap_radius_m) {
  const auto trip = std::make_shared<Trip>(own);
  for (OrderPtr& order : trip->booked) order = booked_order(map, order, snap_radius_m);
  reweight_legs(map, snap_radius_m, *trip);
  if (trip->cut_off.any() || !trip->has_destination()) return trip;
  if (trip->is_under_way) {
    reweight_behind(map, own, snap_radius_m, *trip);
  } else {
    // Only a free turn at a stop may lead on from a one-way road that has been closed.
    const Cost solo = onward(map, *trip);
    trip->solo = solo.reachable() ? solo : trip->remaining();
  }
  return trip;
}

}  // namespace shunlu
