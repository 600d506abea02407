// The insertion into a trip with no stops, which is the commonest case, and the measures of any.
//
// It is written without branches, over any kind of `Car` and of cost, so that the same code serves
// one pair on any weights (insertion.cpp) and many pairs in SIMD lanes (only_rider_batch.cpp).
#pragma once

#include "book/match.h"
#include "book/obstacle.h"
#include "book/trip.h"

namespace shunlu {

// The drives of a plan with a new rider, and what they add to those without.
template <class AnyCost>
struct RiderLegs {
  AnyCost to_pickup, on_board, onward, added;
};

template <class AnyCost>
struct Rider {
  static Rider of(const Ride& ride, AnyCost direct, const RideLimits& limits) {
    return {direct,       ride.earliest_s,  ride.latest_s,          ride.arrive_by_s,
            ride.dwell_s, ride.price_minor, limits.extra_ride(ride)};
  }

  AnyCost direct;
  double earliest_s, latest_s, arrive_by_s, dwell_s, price_minor;
  ExtraRide extra_ride;
};

// When the car leaves, and how the new rider fares.
struct Timing {
  double departure_s, factor, driver_delay_s, approach_s, pickup_s, dropoff_s, arrival_s, ride_s;
};

// By value, unlike std::min and std::max, which a compiler can then turn into SIMD code.
inline double lesser(double a, double b) { return b < a ? b : a; }
inline double greater(double a, double b) { return a < b ? b : a; }

// What Itinerary::schedule does first, written out for a car with nobody else to carry.
template <class Car, class AnyCost>
[[gnu::always_inline]] inline Timing time_only_rider(const Car& car, const Rider<AnyCost>& rider,
                                                     const RiderLegs<AnyCost>& legs) {
  const double last_dwell_s = car.has_destination() ? rider.dwell_s : 0;
  const double dropoff_by_s =
      lesser(rider.arrive_by_s, car.departure_for_s(car.arrive_by_s(), legs.onward) - last_dwell_s);
  const double in_time_s =
      lesser(rider.latest_s, car.departure_for_s(dropoff_by_s, legs.on_board) - rider.dwell_s);
  const double ideal_s = car.departure_for_s(lesser(rider.earliest_s, in_time_s), legs.to_pickup);
  const double departure_s = greater(car.earliest_s(), lesser(ideal_s, car.latest_s()));

  const double approach_s = car.drive_s(departure_s, legs.to_pickup);
  const double pickup_s = greater(departure_s + approach_s, rider.earliest_s);
  const double ride_s = car.drive_s(pickup_s + rider.dwell_s, legs.on_board);
  const double dropoff_s = pickup_s + rider.dwell_s + ride_s, onward_s = dropoff_s + last_dwell_s;
  return {departure_s,
          car.factor_at(departure_s + kOnTheHourS),
          pickup_s - approach_s - car.earliest_s(),
          approach_s,
          pickup_s,
          dropoff_s,
          onward_s + car.drive_s(onward_s, legs.onward),
          ride_s};
}

// Checks a new order's detour, or with no destination the drive to its pickup, for a plan that
// leaves under `factor`. The car is the one without the order.
template <class Car, class AnyCost, class Checks>
[[gnu::always_inline]] inline void check_driving(const Car& car, AnyCost added, double approach_s,
                                                 double factor, Checks& checks) {
  const bool is_detour = car.has_destination();
  const double detour_s = car.scaled_s(factor, car.detour() + added);
  checks.check(is_detour ? Reason::kDetourTooLong : Reason::kPickupTooFar,
               is_detour ? detour_s : approach_s, car.max_driving_s(factor));
}

template <class Car, class AnyCost, class Checks>
[[gnu::always_inline]] inline void check_only_riders_times(const Car& car,
                                                           const Rider<AnyCost>& rider,
                                                           const Timing& timing, Checks& checks) {
  checks.check(Reason::kWaitTooLong, timing.pickup_s - timing.departure_s - timing.approach_s,
               car.max_wait_s());
  checks.check(Reason::kPickupTooLate, timing.pickup_s, rider.latest_s);
  checks.check(Reason::kArrivalTooLate, timing.dropoff_s, rider.arrive_by_s);
  checks.check(Reason::kArrivalTooLate, timing.arrival_s, car.arrive_by_s());
  const double direct_s = car.drive_s(timing.pickup_s + rider.dwell_s, rider.direct);
  checks.check(Reason::kRideTooLong, timing.ride_s, rider.extra_ride.longest_s(direct_s));
}

// Sets a match's times and measures.
template <class Car, class AnyCost>
[[gnu::always_inline]] inline void measure(const Car& car, const Rider<AnyCost>& rider,
                                           const RiderLegs<AnyCost>& legs, const Timing& timing,
                                           Match& match) {
  const double without_m = car.whole_drive().distance_m();
  // Never zero, since a ride has a length.
  const double with_m = greater(without_m + legs.added.distance_m(), 0.1);
  const double without_s = car.scaled_s(timing.factor, car.whole_drive()) + 1e-3;
  // With no destination, nothing overlaps.
  const double whole = car.has_destination() ? 1 : NAN;

  // Turning round at a stop is free, which now and then saves time.
  match.detour_s = greater(car.scaled_s(timing.factor, legs.added), 0);
  match.detour_m = legs.added.distance_m();
  match.overlap = whole * lesser(without_m / with_m, 1);
  match.time_overlap = whole * without_s / (without_s + match.detour_s);
  match.pickup_walk_m = match.dropoff_walk_m = 0;
  match.shared_fraction = lesser(legs.on_board.distance_m() / with_m, 1);
  match.departure_time_s = timing.departure_s;
  match.pickup_time_s = timing.pickup_s;
  match.dropoff_time_s = timing.dropoff_s;
  match.arrival_time_s = timing.arrival_s;
  match.approach_s = timing.approach_s;
  match.approach_m = legs.to_pickup.distance_m();
  match.onward_m = legs.onward.distance_m();
  match.ride_s = timing.ride_s;
  match.ride_m = legs.on_board.distance_m();
  match.driver_delay_s = timing.driver_delay_s;
  match.rider_delay_s = timing.pickup_s - rider.earliest_s;
  match.solo_s = car.scaled_s(timing.factor, car.solo());
  match.price_minor = rider.price_minor;
  match.price_per_detour_s = match.price_minor / (match.detour_s + 60);
}

}  // namespace shunlu
