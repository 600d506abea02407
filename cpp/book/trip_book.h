#pragma once

#include "book/book.h"
#include "book/bound.h"
#include "book/only_rider_batch.h"
#include "book/pairs.h"
#include "roads/lower_bounds.h"

namespace shunlu {

// The start of a gap, and the leg that leaves it.
struct Waypoint {
  PackedPosition packed;
  int32_t leg_ms;
  Point point;
};

// What recall reads of every trip in time and in reach. Its times are those of any pickup.
struct TripRow : Timed {
  float start[3];
  float max_pickup_distance_m;  // no pickup is further from the start
  int32_t budget_ms;
  int32_t remaining_ms;  // INT32_MAX if a new leg can be of any length
  PackedPosition ends[2];
  uint32_t ban_set : 24, gap_count : 7, has_destination : 1;
  const Waypoint* waypoints;

  Budget budget() const { return {has_destination != 0, budget_ms}; }
  int64_t longest_new_leg_ms() const { return int64_t{remaining_ms} + budget_ms; }
  bool reaches(Point door, double spread_m) const {
    const Point line = Point{start[0], start[1], start[2]} - door;
    // The margin covers the rounding of the start.
    const double within_m = max_pickup_distance_m + spread_m + 1;
    return dot(line, line) <= within_m * within_m;
  }
};
static_assert(sizeof(TripRow) == 64);

// What a search reads of every trip that it tries. As with a Ride, the book keeps these side by
// side. The rest of the trip is read only if it is not *idle*: an empty car on a one-off trip,
// which has not set off and has no deadline.
struct alignas(64) TripEntry {
  explicit TripEntry(const Trip& trip);

  const Trip* trip;
  EdgePosition start, end;
  Cost leg;
  EmptyCar car;
  PairScreen screen;
  int32_t budget_ms;
  uint8_t seats;
  bool is_idle;
};
static_assert(sizeof(TripEntry) == 256);

inline const std::string& id_of(const TripEntry& entry) { return entry.trip->id; }

// Open trips, for the rider's side.
class TripBook final : public Book<TripRow, TripEntry> {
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
