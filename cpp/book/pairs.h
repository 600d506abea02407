#pragma once

#include "book/fits.h"

namespace shunlu {

// Trips and orders to try against each other, one pair at a time. It serves a single check, and
// searches without a map, where a kernel estimates the roads.
struct Pairs {
  enum Side { kOrders, kTrips };

  // For each gap of each pair: the trip's part of `route_points`, and the gap's start, its end,
  // the pickup and the drop-off.
  struct Geometry {
    Vector<Point> route_points;
    Vector<std::array<int64_t, 2>> route_ranges;
    Vector<std::array<Point, 4>> places;
  };

  Side listed;
  Vector<std::pair<const Trip*, const Order*>> pairs;  // the caller keeps them alive
  Fits counted;                                        // by recall
  size_t book_size = 0;
  Vector<Reroute> reroutes;  // for each gap of each pair

  Geometry geometry() const;

  // Either of these fills in `reroutes`. `metres` has a Reroute's five fields for each gap.
  void route(const Map& map);
  void estimate(Span<double> metres, double speed_mps);

  Fits fits(double now_s) const;
  // Why none fits.
  Vector<Obstacle> obstacles(double now_s) const;
};

// Those days of a trip and of an order that are open.
Pairs all_pairs(const Vector<TripPtr>& trips, const Vector<OrderPtr>& orders, double now_s);

}  // namespace shunlu
