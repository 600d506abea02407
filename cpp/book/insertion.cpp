#include "book/insertion.h"

#include <algorithm>

#include "book/compatibility.h"

namespace shunlu {
namespace {

using Insertion = Itinerary::Insertion;

// Calls `on(insertion, added)` for each pair of gaps that the roads connect.
template <class Visitor>
void for_each_insertion(const Trip& trip, const Reroute* reroutes, Visitor&& on) {
  for (size_t i = 0; i < trip.gap_count(); ++i) {
    for (size_t j = i; j < trip.gap_count(); ++j) {
      const Reroute &first = reroutes[i], &second = reroutes[j];
      const Insertion insertion{i,
                                j,
                                first.to_pickup,
                                i == j ? first.direct : first.from_pickup,
                                i == j ? Cost() : second.to_dropoff,
                                second.from_dropoff};
      const Cost replaced = i == j ? trip.leg(i) : trip.leg(i) + trip.leg(j);
      const Cost added = insertion.to_pickup + insertion.after_pickup + insertion.to_dropoff +
                         insertion.after_dropoff - replaced;
      if (added.reachable()) on(insertion, added);
    }
  }
}

// The rules that hold wherever the stops go.
void check_pair(const Trip& trip, const Ride& ride, Violations& violations) {
  for (const OrderPtr& booked : trip.booked)
    if (booked->id_digest == ride.id_digest &&
        booked->id == ride.order->id + ride.order->day_suffix)
      violations.add(Reason::kAlreadyBooked, 0, 0, &ride);
  violations.check(Reason::kTooManyStops, trip.stops.size() + 2, kMaxStops);
  const double ride_m = ride.direct.distance_m();
  const double in_band_m = std::clamp(ride_m, trip.limits.min_ride_m, trip.limits.max_ride_m);
  if (ride_m != in_band_m) violations.add(Reason::kRideOutOfBand, ride_m, in_band_m, &ride);
  check_driver(trip, ride, violations);
}

[[gnu::always_inline]] inline void check_driving(const Trip& trip, const Insertion& insertion,
                                                 Cost added, Violations& violations) {
  if (trip.has_destination()) {
    // This is the driver's detour limit. itinerary.cpp checks each rider's.
    const double spent_s = trip.detour_s();
    violations.check(Reason::kDetourTooLong, spent_s + trip.seconds(added),
                     std::max(trip.max_detour_s, spent_s));
  } else {
    violations.check(Reason::kPickupTooFar, trip.seconds(insertion.to_pickup), trip.max_approach_s);
  }
}

void check_stops(Itinerary& itinerary, Violations& violations) {
  itinerary.schedule();
  itinerary.check_times(violations);
  itinerary.check_cabin(static_cast<Index>(itinerary.trip().booked.size()), violations);
}

// When the car leaves, and how the new rider fares.
struct Timing {
  double departure_s, driver_delay_s, pickup_s, dropoff_s, arrival_s, ride_s;
  Cost on_board;
};

Timing timing_of(const Itinerary& itinerary, const Insertion& insertion) {
  const auto visits = itinerary.visits();
  const size_t pickup = insertion.pickup_gap, dropoff = insertion.dropoff_gap + 1;
  Cost on_board{};
  for (size_t i = pickup + 1; i <= dropoff; ++i) on_board += visits[i].leg;
  return {itinerary.departure_s(),
          itinerary.departure_s() - itinerary.earliest_s() + itinerary.wait_s(),
          visits[pickup].time_s,
          visits[dropoff].time_s,
          itinerary.arrival_s(),
          visits[dropoff].ride_s,
          on_board};
}

[[gnu::always_inline]] inline Match describe(const Trip& trip, const Ride& ride,
                                             const Insertion& insertion, Cost added,
                                             const Timing& timing) {
  const double without_m = (trip.driven + trip.remaining()).distance_m();
  // Never zero, since a ride has a length.
  const double with_m = std::max(without_m + added.distance_m(), 0.1);

  Match match;
  // Turning round at a stop is free, which now and then saves time.
  match.detour_s = std::max(trip.seconds(added), 0.0);
  match.detour_m = added.distance_m();
  match.overlap = trip.has_destination() ? std::min(without_m / with_m, 1.0) : NAN;
  match.shared_fraction = std::min(timing.on_board.distance_m() / with_m, 1.0);
  match.departure_time_s = timing.departure_s;
  match.pickup_time_s = timing.pickup_s;
  match.dropoff_time_s = timing.dropoff_s;
  match.arrival_time_s = timing.arrival_s;
  match.approach_s = trip.seconds(insertion.to_pickup);
  match.approach_m = insertion.to_pickup.distance_m();
  match.onward_m = insertion.after_dropoff.distance_m();
  match.ride_s = timing.ride_s;
  match.ride_m = timing.on_board.distance_m();
  match.driver_delay_s = timing.driver_delay_s;
  match.rider_delay_s = match.pickup_time_s - ride.earliest_s;
  match.solo_s = trip.seconds(trip.solo);
  match.price_minor = ride.price_minor;
  match.price_per_detour_s = ride.price_minor / (match.detour_s + 60);
  match.dropoff_cell = ride.dropoff.cell;
  match.pickup_index = static_cast<int16_t>(insertion.pickup_gap);
  match.dropoff_index = static_cast<int16_t>(insertion.dropoff_gap + 1);
  return match;
}

// What Itinerary does, written out for the commonest case: a car with nobody else to carry.
std::variant<Match, Reason> only_rider(const Itinerary& base, const Ride& ride,
                                       const Reroute& roads) {
  const Trip& trip = base.trip();
  const Insertion insertion{0, 0, roads.to_pickup, roads.direct, Cost(), roads.from_dropoff};
  const Cost added = roads.to_pickup + roads.direct + roads.from_dropoff - trip.leg(0);
  if (!added.reachable()) return Reason::kNoRoute;

  const double approach_s = trip.seconds(roads.to_pickup), ride_s = trip.seconds(roads.direct);
  const double onward_s =
      trip.has_destination() ? ride.dwell_s + trip.seconds(roads.from_dropoff) : 0;
  // Most drivers have no deadline, and the branch keeps the onward leg off the critical path.
  double dropoff_by_s = ride.arrive_by_s;
  if (std::isfinite(base.arrive_by_s()))
    dropoff_by_s = std::min(dropoff_by_s, base.arrive_by_s() - onward_s);
  const double in_time_s = std::min(ride.latest_s, dropoff_by_s - ride_s - ride.dwell_s);
  const double departure_s =
      std::max(base.earliest_s(),
               std::min(std::min(ride.earliest_s, in_time_s) - approach_s, base.latest_s()));
  const double pickup_s = std::max(departure_s + approach_s, ride.earliest_s);
  const double wait_s = pickup_s - departure_s - approach_s,
               dropoff_s = pickup_s + ride.dwell_s + ride_s;

  Violations violations;
  check_driving(trip, insertion, added, violations);
  violations.check(Reason::kWaitTooLong, wait_s, trip.limits.max_wait_s);
  violations.check(Reason::kPickupTooLate, pickup_s, ride.latest_s);
  violations.check(Reason::kArrivalTooLate, dropoff_s, dropoff_by_s);
  violations.check(Reason::kRideTooLong, ride_s, trip.longest_ride_s(ride));
  violations.check(Reason::kNoSeat, ride.seats, trip.seats);
  if (violations.count() > 0) return violations.first();
  return describe(trip, ride, insertion, added,
                  {departure_s, departure_s - base.earliest_s() + wait_s, pickup_s, dropoff_s,
                   dropoff_s + onward_s, ride_s, roads.direct});
}

}  // namespace

std::optional<Reason> rejection_reason(const Trip& trip, const Ride& ride) {
  Violations of_pair;
  check_pair(trip, ride, of_pair);
  return of_pair.count() > 0 ? std::optional(of_pair.first()) : std::nullopt;
}

std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride,
                                           const Reroute* reroutes) {
  if (base.is_silent()) return Reason::kCarSilent;
  if (const auto reason = rejection_reason(base.trip(), ride)) return *reason;
  if (base.trip().stops.empty()) return only_rider(base, ride, reroutes[0]);

  std::optional<Match> best;
  Cost least_added = Cost::unreachable();
  Reason furthest = Reason::kNoRoute;
  for_each_insertion(base.trip(), reroutes, [&](const Insertion& insertion, Cost added) {
    if (least_added <= added) return;
    Violations violations;
    check_driving(base.trip(), insertion, added, violations);
    if (violations.count() == 0) {
      Itinerary itinerary(base, ride, insertion);
      check_stops(itinerary, violations);
      if (violations.count() == 0) {
        best = describe(base.trip(), ride, insertion, added, timing_of(itinerary, insertion));
        least_added = added;
        return;
      }
    }
    furthest = std::max(furthest, violations.first());
  });
  if (best) return *best;
  return furthest;
}

Vector<Obstacle> explain(const Itinerary& base, const Ride& ride, const Reroute* reroutes) {
  Vector<Obstacle> obstacles = base.silence();
  Violations of_pair(obstacles);
  check_pair(base.trip(), ride, of_pair);

  Vector<Obstacle> fewest{{Reason::kNoRoute, 0, 0, ride.order->id, {}, {}}};
  std::pair least{SIZE_MAX, Cost::unreachable()};
  for_each_insertion(base.trip(), reroutes, [&](const Insertion& insertion, Cost added) {
    Vector<Obstacle> found;
    Violations violations(found);
    check_driving(base.trip(), insertion, added, violations);
    Itinerary itinerary(base, ride, insertion);
    check_stops(itinerary, violations);
    if (const std::pair rank{found.size(), added}; rank < least) {
      least = rank;
      fewest = std::move(found);
    }
  });
  obstacles.insert(obstacles.end(), fewest.begin(), fewest.end());
  return obstacles;
}

}  // namespace shunlu
