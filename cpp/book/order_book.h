#pragma once

#include "book/book.h"
#include "book/order_row.h"
#include "book/pairs.h"

namespace shunlu {

// Open orders, for the driver's side. A regular route is one Trip or Order for each of its days,
// and the days of a query may differ in their places, stops and weights.
class OrderBook final : public Book<OrderRow, Ride> {
 public:
  using Book::Book;

  // The cells are H3's, by their numbers.
  void put(const std::string& id, const Vector<OrderPtr>& days, Index pickup_cell,
           Index dropoff_cell);

  // Adds a day that another book holds too.
  void add_day(const OrderPtr& day);

  // A regular order's id comes once for each of its days.
  Vector<std::string> ids_in(Period period) const { return ids_meeting(period, {}); }
  // The id may also be that of one day of a regular order.
  Vector<OrderPtr> days_of(const std::string& id) const;

  // Searches for each day in the book that has its weights.
  static FeasibleMatches search(const Vector<OrderBook*>& books, const Vector<TripPtr>& days,
                                double now_s);

  // The first stage of a search without a map. `covered` says, by H3 cell, whether it lies under
  // the trip's rectangles.
  Pairs recall(const Vector<TripPtr>& days, Span<bool> covered, double top_speed_mps,
               double now_s) const;

 private:
  void add(const Item& item, const Order& order, Index key);
  void add_reweighted(const Vector<Item>& days, Period period) override;
  const OrderBook& source() const { return static_cast<const OrderBook&>(Book::source()); }
  Spread spread() const {
    const auto held = lock();
    return spread_;
  }

  Spread spread_;  // the greatest of any order that it has held
};

}  // namespace shunlu
