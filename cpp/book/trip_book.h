#pragma once

#include "book/book.h"
#include "book/bound.h"
#include "book/pairs.h"

namespace shunlu {

// The start of a gap, and the leg that leaves it.
struct Waypoint {
  PackedPosition packed;
  int32_t leg_ms;
};

// Its times are those of any pickup.
struct TripRow : Timed {
  Point start;
  double max_pickup_distance_m;  // no pickup is further from the start
  Budget budget;
  uint32_t gap_count;
  Waypoint ends[2];  // all that a trip with no stops needs
  const Waypoint* with_stops;

  const Waypoint* waypoints() const { return gap_count > 1 ? with_stops : ends; }
  bool reaches(Point pickup) const {
    return dot(start - pickup, start - pickup) <= max_pickup_distance_m * max_pickup_distance_m;
  }
};

// Open trips, for the rider's side.
class TripBook : public Book<TripRow, const Trip*> {
 public:
  void put(const std::string& id, const Vector<TripPtr>& days, double max_pickup_distance_m);

  FeasibleMatches search(const Map& map, const Vector<OrderPtr>& days, double now_s) const;
  // The first stage of `search` alone, which needs no map.
  Pairs recall(const Vector<OrderPtr>& days, double now_s) const;
};

}  // namespace shunlu
