// Cheapest feasible insertion of an order's pickup and drop-off among a trip's stops, as in
// the dial-a-ride problem.
#pragma once

#include <variant>

#include "book/itinerary.h"
#include "book/match.h"

namespace shunlu {

// The roads that would replace one leg of the trip. A leg with no end costs nothing to rejoin.
struct Reroute {
  LiveCost to_pickup, from_pickup, direct, to_dropoff, from_dropoff;
};

// `roads` says what it costs from the start of a gap to the order's ends, and on to the gap's end.
template <class Roads>
[[gnu::always_inline]] inline void fill_reroutes(const Trip& trip, const Ride& ride,
                                                 const Roads& roads, Reroute* reroutes) {
  for (size_t gap = 0; gap < trip.gap_count(); ++gap) {
    const bool is_last = gap + 1 == trip.gap_count();
    Reroute& reroute = reroutes[gap];
    reroute.to_pickup = roads.to_pickup(gap);
    reroute.direct = ride.live_direct();
    reroute.from_dropoff = gap < trip.legs.size() ? roads.from_dropoff(gap) : LiveCost();
    if (!is_last) reroute.from_pickup = roads.from_pickup(gap);
    if (gap > 0) reroute.to_dropoff = roads.to_dropoff(gap);
  }
}

using Insertion = Itinerary::Insertion;

inline LiveCost added_by(const Trip& trip, const Insertion& insertion) {
  const size_t i = insertion.pickup_gap, j = insertion.dropoff_gap;
  const LiveCost replaced = i == j ? trip.leg(i) : trip.leg(i) + trip.leg(j);
  return insertion.to_pickup + insertion.after_pickup + insertion.to_dropoff +
         insertion.after_dropoff - replaced;
}

// `roads` gives each of a Reroute's costs by gap. Its `from_dropoff` is zero in a gap with no end.
template <class Roads>
[[gnu::always_inline]] inline Insertion insertion_at(const Trip& trip, const Roads& roads, size_t i,
                                                     size_t j) {
  Insertion insertion{i,
                      j,
                      roads.to_pickup(i),
                      i == j ? roads.direct(i) : roads.from_pickup(i),
                      i == j ? LiveCost() : roads.to_dropoff(j),
                      roads.from_dropoff(j),
                      {}};
  insertion.added = added_by(trip, insertion);
  return insertion;
}

// Checks the rules that hold wherever the stops go.
std::optional<Reason> first_obstacle_of_pair(const Trip& trip, const Ride& ride);
// Tells at a glance, for most rides, that those rules hold with a trip that has no riders.
struct PairScreen {
  explicit PairScreen(const Trip& trip)
      : limits(trip.limits),
        driver_digest(trip.driver_digest),
        is_simple(!trip.driver_has_requirements && trip.booked.empty() && trip.cut_off.none()) {}

  bool passes(const Ride& ride) const {
    const double ride_m = ride.direct.distance_m();
    return is_simple & !ride.has_requirements &
           (!driver_digest | (driver_digest != ride.rider_digest)) & (limits.min_ride_m <= ride_m) &
           (ride_m <= limits.max_ride_m);
  }

  RideLimits limits;
  uint16_t driver_digest;
  bool is_simple;
};
inline std::optional<Reason> first_obstacle_of_pair(const Itinerary& base, const Ride& ride) {
  return base.is_silent() ? Reason::kCarSilent : first_obstacle_of_pair(base.trip(), ride);
}
// Checks all the others.
std::variant<Match, Reason> try_insertion(const Itinerary& base, const Ride& ride,
                                          const Insertion& insertion);
// Says whether the seats or the co-riders rule out those two gaps, wherever the car stops.
bool has_no_room(const Itinerary& base, const Ride& ride, const Insertion& insertion);

// Finds the feasible one that drives least among the insertions that it is given, and of equals
// the first.
class CheapestInsertion {
 public:
  CheapestInsertion(const Itinerary& base, const Ride& ride) : base_(base), ride_(ride) {}

  // Says whether the car can be in time for a pickup in that gap, after that leg.
  bool may_pick_up(size_t gap, LiveCost leg) {
    if (!leg.reachable()) return false;
    const Itinerary::Leaving& leaving = base_.leaving(gap);
    if (base_.is_early(leaving, leg, ride_.earliest_s)) return reject(Reason::kWaitTooLong), false;
    const bool is_late = base_.is_late(leaving, leg, ride_.earliest_s, ride_.latest_s);
    if (is_late) reject(Reason::kPickupTooLate);
    return !is_late;
  }
  void consider(const Insertion& insertion);
  void reject(Reason reason) { furthest_ = std::max(furthest_, reason); }
  std::variant<Match, Reason> best();

 private:
  const Itinerary& base_;
  const Ride& ride_;
  Reason furthest_ = Reason::kNoRoute;
  size_t count_ = 0;
  std::array<Insertion, (kMaxStops + 1) * (kMaxStops + 2) / 2> insertions_;
};

// For an order with no candidates but its doors.
std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride,
                                           const Reroute* reroutes);

// Finds the insertion that has the fewest violations.
class Explanation {
 public:
  // `otherwise` is the reason if it is given no insertion that the roads connect.
  Explanation(const Itinerary& base, const Ride& ride, Reason otherwise);

  void consider(const Ride& ride, const Insertion& insertion);
  Vector<Obstacle> obstacles() const;

 private:
  const Itinerary& base_;
  Vector<Obstacle> of_pair_, fewest_;
  std::pair<size_t, Cost> least_{SIZE_MAX, Cost::unreachable()};
};

Vector<Obstacle> explain(const Itinerary& base, const Ride& ride, const Reroute* reroutes);

}  // namespace shunlu
