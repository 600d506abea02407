#include "book/insertion.h"

#include <algorithm>

#include "book/compatibility.h"

namespace shunlu {
namespace {

// Calls `on(insertion)` for each pair of gaps that the roads connect.
template <class Visitor>
void for_each_insertion(const Trip& trip, const Reroute* reroutes, Visitor&& on) {
  for (size_t i = 0; i < trip.gap_count(); ++i) {
    for (size_t j = i; j < trip.gap_count(); ++j) {
      const Reroute &first = reroutes[i], &second = reroutes[j];
      const LiveCost after_pickup = i == j ? first.direct : first.from_pickup;
      const LiveCost to_dropoff = i == j ? LiveCost() : second.to_dropoff;
      Insertion insertion{i, j, first.to_pickup, after_pickup, to_dropoff, second.from_dropoff, {}};
      insertion.added = added_by(trip, insertion);
      if (insertion.added.reachable()) on(insertion);
    }
  }
}

[[gnu::always_inline]] inline void check_pair(const Trip& trip, const Ride& ride,
                                              Violations& violations) {
  for (const OrderPtr& booked : trip.booked)
    if (booked->id_digest == ride.id_digest &&
        booked->id == ride.order->id + ride.order->day_suffix)
      violations.add(Reason::kAlreadyBooked, 0, 0, &ride);
  if (trip.cut_off.any()) violations.add(Reason::kNoRoute);
  violations.check(Reason::kTooManyStops, trip.stops.size() + 2, kMaxStops);
  const double ride_m = ride.direct.distance_m();
  const double in_band_m = std::clamp(ride_m, trip.limits.min_ride_m, trip.limits.max_ride_m);
  if (ride_m != in_band_m) violations.add(Reason::kRideOutOfBand, ride_m, in_band_m, &ride);
  check_driver(trip, ride, violations);
}

// Schedules the itinerary, which is `base` with the insertion, and checks every limit.
void check_insertion(const Itinerary& base, Itinerary& itinerary, const Insertion& insertion,
                     Violations& violations) {
  itinerary.schedule();
  base.check_driving(insertion.added, itinerary.visits()[insertion.pickup_gap].leg_s,
                     itinerary.departure_factor(), violations);
  itinerary.check_times(violations);
  itinerary.check_cabin(static_cast<Index>(itinerary.trip().booked.size()), violations);
}

// Says whether the insertion drives too far at every departure.
bool exceeds(Budget budget, const Insertion& insertion) {
  return (budget.has_destination ? insertion.added : insertion.to_pickup).duration_ms() > budget.ms;
}

// When the car leaves, and how the new rider fares.
struct Timing {
  double departure_s, factor, driver_delay_s, approach_s, pickup_s, dropoff_s, arrival_s, ride_s;
  LiveCost on_board;
};

Timing timing_of(const Itinerary& itinerary, const Insertion& insertion) {
  const auto visits = itinerary.visits();
  const size_t pickup = insertion.pickup_gap, dropoff = insertion.dropoff_gap + 1;
  LiveCost on_board{};
  for (size_t i = pickup + 1; i <= dropoff; ++i) on_board += visits[i].leg;
  return {itinerary.departure_s(),
          itinerary.departure_factor(),
          itinerary.departure_s() - itinerary.earliest_s() + itinerary.wait_s(),
          visits[pickup].leg_s,
          visits[pickup].time_s,
          visits[dropoff].time_s,
          itinerary.arrival_s(),
          visits[dropoff].ride_s,
          on_board};
}

[[gnu::always_inline]] inline Match describe(const Itinerary& base, const Ride& ride,
                                             const Insertion& insertion, const Timing& timing) {
  const Trip& trip = base.trip();
  const LiveCost added = insertion.added;
  const double without_m = base.whole_drive().distance_m();
  // Never zero, since a ride has a length.
  const double with_m = std::max(without_m + added.distance_m(), 0.1);

  Match match;
  // Turning round at a stop is free, which now and then saves time.
  match.detour_s = std::max(trip.hour_factors.scaled_s(timing.factor, added), 0.0);
  match.detour_m = added.distance_m();
  match.overlap = trip.has_destination() ? std::min(without_m / with_m, 1.0) : NAN;
  const double without_s = trip.hour_factors.scaled_s(timing.factor, base.whole_drive());
  match.time_overlap =
      trip.has_destination() ? (without_s + 1e-3) / (without_s + 1e-3 + match.detour_s) : NAN;
  match.pickup_walk_m = match.dropoff_walk_m = 0;
  match.stops[kPickup] = match.stops[kDropoff] = 0;
  match.trip = &trip;
  match.order = ride.order;
  match.shared_fraction = std::min(timing.on_board.distance_m() / with_m, 1.0);
  match.departure_time_s = timing.departure_s;
  match.pickup_time_s = timing.pickup_s;
  match.dropoff_time_s = timing.dropoff_s;
  match.arrival_time_s = timing.arrival_s;
  match.approach_s = timing.approach_s;
  match.approach_m = insertion.to_pickup.distance_m();
  match.onward_m = insertion.after_dropoff.distance_m();
  match.ride_s = timing.ride_s;
  match.ride_m = timing.on_board.distance_m();
  match.driver_delay_s = timing.driver_delay_s;
  match.rider_delay_s = match.pickup_time_s - ride.earliest_s;
  match.solo_s = trip.hour_factors.scaled_s(timing.factor, trip.solo);
  match.price_minor = ride.price_minor;
  match.price_per_detour_s = ride.price_minor / (match.detour_s + 60);
  match.dropoff_cell = ride.dropoff_cell;
  match.pickup_index = static_cast<int16_t>(insertion.pickup_gap);
  match.dropoff_index = static_cast<int16_t>(insertion.dropoff_gap + 1);
  return match;
}

[[gnu::flatten, gnu::noinline]] std::variant<Match, Reason> scheduled(const Itinerary& base,
                                                                      const Ride& ride,
                                                                      const Insertion& insertion) {
  Violations violations;
  Itinerary itinerary(base, ride, insertion);
  check_insertion(base, itinerary, insertion, violations);
  if (violations.count() > 0) return violations.first();
  return describe(base, ride, insertion, timing_of(itinerary, insertion));
}

[[gnu::noinline]] std::variant<Match, Reason> cheapest_insertion(const Itinerary& base,
                                                                 const Ride& ride,
                                                                 const Reroute* reroutes) {
  const Budget budget = base.budget();
  std::optional<Match> best;
  Cost least_added = Cost::unreachable();
  Reason furthest = Reason::kNoRoute;
  for_each_insertion(base.trip(), reroutes, [&](const Insertion& insertion) {
    if (least_added <= insertion.added.cost()) return;
    if (exceeds(budget, insertion)) {
      furthest = std::max(furthest, budget.reason());
      return;
    }
    const auto outcome = scheduled(base, ride, insertion);
    if (const Reason* reason = std::get_if<Reason>(&outcome)) {
      furthest = std::max(furthest, *reason);
      return;
    }
    best = std::get<Match>(outcome);
    least_added = insertion.added.cost();
  });
  if (best) return *best;
  return furthest;
}

// Times drives as HourFactors does, where the factor never changes.
struct OneFactor {
  double factor;

  double at(double) const { return factor; }
  double drive_s(double, LiveCost leg) const { return factor * leg.duration_s(); }
  double drive_before_s(double, LiveCost leg) const { return factor * leg.duration_s(); }
};

// What Itinerary::schedule does first, written out for a car with nobody else to carry.
template <class Factors>
[[gnu::always_inline]] inline Timing time_only_rider(const Factors& factors, const Itinerary& base,
                                                     const Ride& ride, const Reroute& roads) {
  const auto departure_for_s = [&](double arrival_s, LiveCost leg) {
    return arrival_s - factors.drive_before_s(arrival_s, leg);
  };
  const double last_dwell_s = base.trip().has_destination() ? ride.dwell_s : 0;
  // Most drivers have no deadline, and the branch keeps the onward leg off the critical path.
  double dropoff_by_s = ride.arrive_by_s;
  if (std::isfinite(base.arrive_by_s()))
    dropoff_by_s = std::min(dropoff_by_s,
                            departure_for_s(base.arrive_by_s(), roads.from_dropoff) - last_dwell_s);
  const double in_time_s =
      std::min(ride.latest_s, departure_for_s(dropoff_by_s, roads.direct) - ride.dwell_s);
  const double ideal_s = departure_for_s(std::min(ride.earliest_s, in_time_s), roads.to_pickup);
  const double departure_s = std::max(base.earliest_s(), std::min(ideal_s, base.latest_s()));

  const double approach_s = factors.drive_s(departure_s, roads.to_pickup);
  const double pickup_s = std::max(departure_s + approach_s, ride.earliest_s);
  const double ride_s = factors.drive_s(pickup_s + ride.dwell_s, roads.direct);
  const double dropoff_s = pickup_s + ride.dwell_s + ride_s, onward_s = dropoff_s + last_dwell_s;
  return {departure_s,
          factors.at(departure_s + kOnTheHourS),
          pickup_s - approach_s - base.earliest_s(),
          approach_s,
          pickup_s,
          dropoff_s,
          onward_s + factors.drive_s(onward_s, roads.from_dropoff),
          ride_s,
          roads.direct};
}

// The commonest case.
[[gnu::always_inline]] inline std::variant<Match, Reason> only_rider(const Itinerary& base,
                                                                     const Ride& ride,
                                                                     const Reroute& roads) {
  const Trip& trip = base.trip();
  Insertion insertion{0, 0, roads.to_pickup, roads.direct, LiveCost(), roads.from_dropoff, {}};
  const LiveCost added = insertion.added = added_by(trip, insertion);
  if (!added.reachable()) return Reason::kNoRoute;

  const CachedFactors& factors = base.factors();
  const Timing timing =
      factors.is_constant()
          ? time_only_rider(OneFactor{factors.first_span().factor}, base, ride, roads)
          : time_only_rider(factors, base, ride, roads);

  Violations violations;
  base.check_driving(added, timing.approach_s, timing.factor, violations);
  const bool drives_too_far = violations.count() > 0;
  violations.check(Reason::kWaitTooLong, timing.pickup_s - timing.departure_s - timing.approach_s,
                   trip.limits.max_wait_s);
  violations.check(Reason::kPickupTooLate, timing.pickup_s, ride.latest_s);
  violations.check(Reason::kArrivalTooLate, timing.dropoff_s, ride.arrive_by_s);
  violations.check(Reason::kArrivalTooLate, timing.arrival_s, base.arrive_by_s());
  // Only estimates, or stops that are not the doors, can make the one rider's drive longer than the
  // direct ride.
  if (ride.direct < roads.direct.cost()) {
    const double direct_s = factors.drive_s(timing.pickup_s + ride.dwell_s, ride.live_direct());
    violations.check(Reason::kRideTooLong, timing.ride_s, trip.longest_ride_s(ride, direct_s));
  }
  violations.check(Reason::kNoSeat, ride.seats, trip.seats);
  if (violations.count() == 0) return describe(base, ride, insertion, timing);
  // Only this limit can hold at another departure, in other traffic.
  const double changes_s =
      factors.first_span().end_s - (trip.has_destination() ? 0 : timing.approach_s);
  if (drives_too_far && violations.count() == 1 && base.latest_s() + kOnTheHourS >= changes_s)
    return scheduled(base, ride, insertion);
  return violations.first();
}

}  // namespace

std::optional<Reason> first_obstacle_of_pair(const Itinerary& base, const Ride& ride) {
  if (base.is_silent()) return Reason::kCarSilent;
  Violations violations;
  check_pair(base.trip(), ride, violations);
  return violations.count() > 0 ? std::optional(violations.first()) : std::nullopt;
}

std::variant<Match, Reason> try_insertion(const Itinerary& base, const Ride& ride,
                                          const Insertion& insertion) {
  if (!base.trip().stops.empty()) return scheduled(base, ride, insertion);
  return only_rider(base, ride,
                    {insertion.to_pickup, {}, insertion.after_pickup, {}, insertion.after_dropoff});
}

bool has_no_room(const Itinerary& base, const Ride& ride, const Insertion& insertion) {
  Violations violations;
  Itinerary(base, ride, insertion)
      .check_cabin(static_cast<Index>(base.trip().booked.size()), violations);
  return violations.count() > 0;
}

[[gnu::flatten]] std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride,
                                                            const Reroute* reroutes) {
  if (const auto reason = first_obstacle_of_pair(base, ride)) return *reason;
  if (base.trip().stops.empty()) return only_rider(base, ride, reroutes[0]);
  return cheapest_insertion(base, ride, reroutes);
}

Explanation::Explanation(const Itinerary& base, const Ride& ride, Reason otherwise)
    : base_(base), of_pair_(base.silence()), fewest_{{otherwise, 0, 0, ride.order->id, {}, {}}} {
  Violations violations(of_pair_);
  check_pair(base.trip(), ride, violations);
  if (base.trip().cut_off.any()) fewest_.clear();
}

void Explanation::consider(const Ride& ride, const Insertion& insertion) {
  // A place that is cut off stays on the map's own weights, so the drives from it mean nothing.
  if (base_.trip().cut_off.any() || !insertion.added.reachable()) return;
  Vector<Obstacle> found;
  Violations violations(found);
  Itinerary itinerary(base_, ride, insertion);
  check_insertion(base_, itinerary, insertion, violations);
  if (const std::pair rank{found.size(), insertion.added.cost()}; rank < least_) {
    least_ = rank;
    fewest_ = std::move(found);
  }
}

Vector<Obstacle> Explanation::obstacles() const {
  Vector<Obstacle> all = of_pair_;
  all.insert(all.end(), fewest_.begin(), fewest_.end());
  return all;
}

Vector<Obstacle> explain(const Itinerary& base, const Ride& ride, const Reroute* reroutes) {
  Explanation explanation(base, ride, Reason::kNoRoute);
  for_each_insertion(base.trip(), reroutes,
                     [&](const Insertion& insertion) { explanation.consider(ride, insertion); });
  return explanation.obstacles();
}

}  // namespace shunlu
