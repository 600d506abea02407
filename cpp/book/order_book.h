#pragma once

#include "book/book.h"
#include "book/pairs.h"

namespace shunlu {

struct OrderRow : Timed {
  PackedPosition pickup, dropoff;
  int32_t direct_ms;
  Index dropoff_cell;
};

// Open orders, for the driver's side. `covered` says, by cell, whether it lies under the trip's
// rectangles. A regular route is one Trip or Order for each of its days, and the days of a query
// may differ in their places and stops.
class OrderBook : public Book<OrderRow, Ride> {
 public:
  void put(const std::string& id, const Vector<OrderPtr>& days, Index pickup_cell,
           Index dropoff_cell);

  FeasibleMatches search(const Map& map, const Vector<TripPtr>& days, Span<bool> covered,
                         double now_s) const;
  // The first stage of `search` alone, which needs no map.
  Pairs recall(const Vector<TripPtr>& days, Span<bool> covered, double now_s) const;
};

}  // namespace shunlu
