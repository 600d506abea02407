// The trips and the orders of one assignment, and the pairs of them that are worth trying.
#pragma once

#include <unordered_map>

#include "book/order_book.h"
#include "roads/hub_labels.h"

namespace shunlu {

// The orders on the weights that some of the trips drive on.
struct WeightedOrders {
  // An order that a closure cuts off, or that no such trip can be in time for, is null.
  struct Entry {
    OrderPtr order;
    Vector<EdgePosition> candidates[2];  // by end
  };

  WeightedOrders(const Map& map, size_t max_label_bytes)
      : book(&map), labels(map, max_label_bytes) {}

  Vector<Entry> entries;
  std::unordered_map<const Order*, Index> numbers;
  OrderBook book;
  HubLabels labels;
};

// The open orders of a book, or those with the given ids, whose windows meet a period.
class OrderSelection {
 public:
  OrderSelection(const OrderBook& book, const std::optional<Vector<std::string>>& ids,
                 Period window, double now_s);

  // Gives those of the ids that are not open.
  const Vector<std::string>& missing_ids() const { return missing_ids_; }
  // It allows for other weights than the trip's own.
  bool may_be_in_time_for(const Trip& trip) const;

 private:
  friend class Problem;

  Vector<OrderPtr> orders_;  // by the opening of their windows
  Vector<std::string> missing_ids_;
  Period period_;  // of their pickups
  double now_s_, longest_dwell_s_ = 0;
};

// Trips and orders go by their numbers here. Each day of a regular route counts as one of its own.
class Problem {
 public:
  // Each trip is on the weights of its departure. It leaves out the orders of other times.
  Problem(Vector<TripPtr> trips, const OrderSelection& orders);

  // Puts the orders on every trip's weights. All but the two counts need this first.
  void prepare(double snap_radius_m, size_t max_label_bytes, size_t threads);

  size_t trip_count() const { return trips_.size(); }
  size_t order_count() const { return orders_.size(); }
  double now_s() const { return now_s_; }
  const Trip& trip(Index trip) const { return *trips_[trip]; }
  const Order& order(Index order) const { return *orders_.at(order); }
  WeightedOrders& orders_for(Index trip) const { return *weights_of_trip_[trip]; }

  // Finds the orders that fit the trip as it stands.
  FeasibleMatches search(Index trip) const { return search(trip, trips_[trip]); }
  // Lists the orders that fit one of its plans, or would if other riders filled the car's wait. A
  // longer plan may fit others: from where it ends, if the trip has no destination, and otherwise
  // now and then, since a car turns round at a stop for free.
  Vector<Index> recall(Index trip, const Trip& plan) const;

 private:
  FeasibleMatches search(Index trip, const TripPtr& plan) const;

  Vector<TripPtr> trips_;
  Vector<OrderPtr> orders_;  // by the opening of their windows
  double now_s_, longest_dwell_s_;
  Vector<std::unique_ptr<WeightedOrders>> weights_;
  Vector<WeightedOrders*> weights_of_trip_;
};

// A bipartite graph of the trips and the orders that recall has paired.
class PairGraph {
 public:
  explicit PairGraph(const Problem& problem)
      : orders_(problem.trip_count()), trips_(problem.order_count()) {}

  // The orders are sorted. Those that it already has are skipped.
  void add(Index trip, const Vector<Index>& orders);

  const Vector<Index>& orders_of(Index trip) const { return orders_[trip]; }
  const Vector<Index>& trips_of(Index order) const { return trips_[order]; }
  size_t size() const { return size_; }

 private:
  Vector<Vector<Index>> orders_, trips_;
  size_t size_ = 0;
};

// Gives how many more riders the trip has stops for.
inline size_t room_for_riders(const Trip& trip) { return (kMaxStops - trip.stops.size()) / 2; }

}  // namespace shunlu
