#pragma once

#include "book/book.h"
#include "book/bound.h"
#include "book/pairs.h"
#include "roads/lower_bounds.h"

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
  int64_t longest_new_leg_ms;
  uint32_t gap_count;
  Index ban_set;
  Waypoint ends[2];  // all that a trip with no stops needs
  const Waypoint* with_stops;
  const Trip* trip;

  const Waypoint* waypoints() const { return gap_count > 1 ? with_stops : ends; }
  bool reaches(Point door, double spread_m) const {
    const double within_m = max_pickup_distance_m + spread_m;
    return dot(start - door, start - door) <= within_m * within_m;
  }
};

// Open trips, for the rider's side.
class TripBook final : public Book<TripRow, const Trip*> {
 public:
  // The trips that drive on one book's weights. A *ban set* numbers a combination of dated bans.
  struct Selection {
    TripBook* book;
    Index ban_set;
    double from_s, before_s;  // of the earliest departure
  };

  using Book::Book;

  // `ban_sets` is by day. The top speed is that of the book's weights, or of the estimates.
  void put(const std::string& id, const Vector<TripPtr>& days, const Vector<Index>& ban_sets,
           double top_speed_mps);

  // The order's days are on the map's own weights.
  FeasibleMatches search(const Vector<Selection>& selections, const Vector<OrderPtr>& days,
                         double now_s) const;

  // The first stage of a search without a map.
  Pairs recall(const Vector<OrderPtr>& days, double now_s) const;

 private:
  void add(const TripPtr& trip, Index ban_set, double top_speed_mps);
  void add_reweighted(const Vector<Item>& days, Period period) override;
};

}  // namespace shunlu
