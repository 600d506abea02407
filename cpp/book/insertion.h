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
void fill_reroutes(const Trip& trip, const Ride& ride, const Roads& roads, Reroute* reroutes) {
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

std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride,
                                           const Reroute* reroutes);

// Lists the violations of the insertion that has the fewest.
Vector<Obstacle> explain(const Itinerary& base, const Ride& ride, const Reroute* reroutes);

}  // namespace shunlu
