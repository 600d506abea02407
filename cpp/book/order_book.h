#pragma once

#include "book/book.h"
#include "book/pairs.h"

namespace shunlu {

struct OrderRow {
  double earliest_s, latest_s;
  Mark pickup, dropoff;
  int32_t direct_ms;
  Index dropoff_cell;
};

// Open orders, for the driver's side. `covered` says, by cell, whether it lies under the trip's
// rectangles. A regular route is one Trip or Order for each of its days.
class OrderBook : public Book<Order, OrderRow> {
 public:
  void put(const std::string& id, const Vector<OrderPtr>& days, Index pickup_cell,
           Index dropoff_cell);

  Fits search(const Map& map, const Vector<TripPtr>& days, Span<bool> covered, double now_s) const;
  // The first stage of `search` alone, which needs no map.
  Pairs recall(const Vector<TripPtr>& days, Span<bool> covered, double now_s) const;

 private:
  void recall(const Trip& trip, Span<bool> covered, double now_s, Vector<Candidate>& candidates,
              Fits& fits) const;
};

}  // namespace shunlu
