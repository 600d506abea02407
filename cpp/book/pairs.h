#pragma once

#include "book/candidate_insertion.h"
#include "book/feasible_matches.h"

namespace shunlu {

// Trips and orders to try against each other, one pair at a time. It serves a single check, and
// searches without a map, where a kernel estimates the roads.
struct Pairs {
  enum Side { kOrders, kTrips };

  // A row of `trips` has where a trip's route points, stations and rides end, and its gap count.
  struct Geometry {
    Vector<Point> route_points;
    Vector<Station> stations;
    Vector<std::array<size_t, 4>> trips{{0, 0, 0, 0}};
    Vector<std::array<Point, 2>> rides;  // by pair
  };

  explicit Pairs(Side listed) : listed(listed) {}

  Side listed;
  Vector<std::pair<const Trip*, const Order*>> pairs;  // the caller keeps them alive
  Vector<OrderPtr> reweighted_orders;
  OfferedStops offered;
  FeasibleMatches counted;  // by recall
  size_t book_size = 0;
  size_t measured_count = 0;
  Vector<Reroute> reroutes;  // for each gap of each pair that is measured

  size_t size() const { return pairs.size(); }
  bool is_measured() const { return measured_count == size(); }

  // Measures the next pairs, if they are those of this trip. The trip is on the map's weights.
  void route(const Trip& trip, const Map& map, double snap_radius_m);

  // Gives the geometry of the next pairs to measure. The kernel cannot be stopped, so this is only
  // a few milliseconds of its work.
  Geometry geometry() const;
  // Measures those pairs. `metres` has a Reroute's five fields for each of their gaps.
  void estimate(Span<double> metres, double speed_mps);

  FeasibleMatches matches(double now_s) const;
  // Says why no pair is feasible.
  Vector<Obstacle> obstacles(double now_s) const;
};

// Pairs up the open days of a trip and of an order.
Pairs all_pairs(const Vector<TripPtr>& trips, const Vector<OrderPtr>& orders, double now_s,
                OfferedStops offered);

}  // namespace shunlu
