#include "book/insertion.h"

#include <algorithm>

#include "book/compatibility.h"
#include "book/only_rider.h"

namespace shunlu {
namespace {

struct Rerouted {
  const Reroute* reroutes;

  LiveCost to_pickup(size_t gap) const { return reroutes[gap].to_pickup; }
  LiveCost from_pickup(size_t gap) const { return reroutes[gap].from_pickup; }
  LiveCost direct(size_t gap) const { return reroutes[gap].direct; }
  LiveCost to_dropoff(size_t gap) const { return reroutes[gap].to_dropoff; }
  LiveCost from_dropoff(size_t gap) const { return reroutes[gap].from_dropoff; }
};

// Calls `on(insertion)` for each pair of gaps.
template <class Visitor>
void for_each_insertion(const Trip& trip, const Reroute* reroutes, Visitor&& on) {
  for (size_t i = 0; i < trip.gap_count(); ++i)
    for (size_t j = i; j < trip.gap_count(); ++j) on(insertion_at(trip, Rerouted{reroutes}, i, j));
}

[[gnu::always_inline]] inline void check_pair(const Trip& trip, const Ride& ride,
                                              Violations& violations) {
  for (const OrderPtr& booked : trip.booked)
    if (booked->id_digest == ride.id_digest && booked->id == booked_id_of(*ride.order))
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
  check_driving(base, insertion.added, itinerary.visits()[insertion.pickup_gap].leg_s,
                itinerary.departure_factor(), violations);
  itinerary.check_times(violations);
  if (!violations.has_enough())
    itinerary.check_cabin(static_cast<Index>(itinerary.trip().booked.size()), violations);
}

Rider<LiveCost> rider_of(const Itinerary& base, const Ride& ride) {
  return Rider<LiveCost>::of(ride, ride.live_direct(), base.trip().limits);
}

[[gnu::always_inline]] inline Match describe(const Itinerary& base, const Ride& ride,
                                             const Insertion& insertion, LiveCost on_board,
                                             const Timing& timing) {
  Match match;
  measure(base, rider_of(base, ride),
          {insertion.to_pickup, on_board, insertion.after_dropoff, insertion.added}, timing, match);
  match.stops[kPickup] = match.stops[kDropoff] = 0;
  match.trip = &base.trip();
  match.order = ride.order;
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

  const auto visits = itinerary.visits();
  const size_t pickup = insertion.pickup_gap, dropoff = insertion.dropoff_gap + 1;
  LiveCost on_board{};
  for (size_t i = pickup + 1; i <= dropoff; ++i) on_board += visits[i].leg;
  const Timing timing{itinerary.departure_s(),
                      itinerary.departure_factor(),
                      itinerary.departure_s() - itinerary.earliest_s() + itinerary.wait_s(),
                      visits[pickup].leg_s,
                      visits[pickup].time_s,
                      visits[dropoff].time_s,
                      itinerary.arrival_s(),
                      visits[dropoff].ride_s};
  return describe(base, ride, insertion, on_board, timing);
}

[[gnu::always_inline]] inline std::variant<Match, Reason> only_rider(const Itinerary& base,
                                                                     const Ride& ride,
                                                                     const Insertion& insertion) {
  if (!insertion.added.reachable()) return Reason::kNoRoute;
  const Rider<LiveCost> rider = rider_of(base, ride);
  const Timing timing = time_only_rider(
      base, rider,
      {insertion.to_pickup, insertion.after_pickup, insertion.after_dropoff, insertion.added});

  Violations violations;
  check_driving(base, insertion.added, timing.approach_s, timing.factor, violations);
  const bool drives_too_far = violations.count() > 0;
  check_only_riders_times(base, rider, timing, violations);
  violations.check(Reason::kNoSeat, ride.seats, base.trip().seats);
  if (violations.count() == 0)
    return describe(base, ride, insertion, insertion.after_pickup, timing);
  // Only this limit can hold at another departure, in other traffic.
  const double changes_s =
      base.factors().first_span().end_s - (base.has_destination() ? 0 : timing.approach_s);
  if (drives_too_far && violations.count() == 1 && base.latest_s() + kOnTheHourS >= changes_s)
    return scheduled(base, ride, insertion);
  return violations.first();
}

}  // namespace

std::optional<Reason> first_obstacle_of_pair(const Trip& trip, const Ride& ride) {
  Violations violations;
  check_pair(trip, ride, violations);
  return violations.count() > 0 ? std::optional(violations.first()) : std::nullopt;
}

[[gnu::flatten]] std::variant<Match, Reason> try_insertion(const Itinerary& base, const Ride& ride,
                                                           const Insertion& insertion) {
  return base.trip().stops.empty() ? only_rider(base, ride, insertion)
                                   : scheduled(base, ride, insertion);
}

bool has_no_room(const Itinerary& base, const Ride& ride, const Insertion& insertion) {
  Violations violations;
  Itinerary(base, ride, insertion)
      .check_cabin(static_cast<Index>(base.trip().booked.size()), violations);
  return violations.count() > 0;
}

std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride,
                                           const Reroute* reroutes) {
  if (const auto reason = first_obstacle_of_pair(base, ride)) return *reason;
  if (base.trip().stops.empty())
    return try_insertion(base, ride, insertion_at(base.trip(), Rerouted{reroutes}, 0, 0));
  CheapestInsertion cheapest(base, ride);
  for_each_insertion(base.trip(), reroutes,
                     [&](const Insertion& each) { cheapest.consider(each); });
  return cheapest.best();
}

void CheapestInsertion::consider(const Insertion& insertion) {
  if (!insertion.added.reachable()) return;
  const Budget budget = base_.budget();
  if (budget.is_exceeded_by(insertion.to_pickup.cost(), insertion.added.cost()))
    return reject(budget.reason());
  insertions_[count_++] = insertion;
}

std::variant<Match, Reason> CheapestInsertion::best() {
  const auto drives_less = [](const Insertion& a, const Insertion& b) { return a.added < b.added; };
  for (size_t tried = 0; tried < count_; ++tried) {
    Insertion& next = *std::min_element(&insertions_[0], &insertions_[0] + count_, drives_less);
    const auto outcome = try_insertion(base_, ride_, next);
    if (std::holds_alternative<Match>(outcome)) return outcome;
    reject(std::get<Reason>(outcome));
    next.added = LiveCost::unreachable();
  }
  return furthest_;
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
