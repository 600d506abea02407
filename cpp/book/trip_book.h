#pragma once

#include "book/book.h"
#include "book/bound.h"
#include "book/pairs.h"

namespace shunlu {

// The start of a gap, and the leg that leaves it.
struct Waypoint {
  Mark mark;
  int32_t leg_ms;
};

struct TripRow {
  double earliest_s, latest_s;  // of any pickup
  double opens_s, closes_s;
  Point start;
  double reach_m;  // no pickup is further from the start
  Budget budget;
  uint32_t gap_count;
  // Kept apart from the trip, so that the bound reads one short run of memory.
  std::shared_ptr<Waypoint[]> waypoints;
};

// Open trips, for the rider's side.
class TripBook : public Book<Trip, TripRow> {
 public:
  void put(const std::string& id, const Vector<TripPtr>& days, double reach_m);

  Fits search(const Map& map, const Vector<OrderPtr>& days, double now_s) const;
  // The first stage of `search` alone, which needs no map.
  Pairs recall(const Vector<OrderPtr>& days, double now_s) const;

 private:
  void recall(const Order& order, double now_s, Vector<Candidate>& candidates, Fits& fits) const;
};

}  // namespace shunlu
