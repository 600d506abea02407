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

// Checks the rules that hold wherever the stops go.
std::optional<Reason> first_obstacle_of_pair(const Itinerary& base, const Ride& ride);
// Checks all the others.
std::variant<Match, Reason> try_insertion(const Itinerary& base, const Ride& ride,
                                          const Insertion& insertion);
// Says whether the seats or the co-riders rule out those two gaps, wherever the car stops.
bool has_no_room(const Itinerary& base, const Ride& ride, const Insertion& insertion);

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
