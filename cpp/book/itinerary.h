#pragma once

#include "book/obstacle.h"
#include "book/trip.h"

namespace shunlu {

struct Visit {
  const Ride* ride;
  Index rider;
  bool is_pickup;
  Cost leg;  // from the place before
  double deadline_s;
  double max_ride_s;  // of a drop-off
  double dwell_s;     // 0 where the next stop is at the same place, and takes this one's dwell
  double time_s;      // the start of its dwell, once scheduled
  double ride_s;      // of a drop-off, once scheduled
};

// A trip's remaining stops as of some moment, with their limits and times.
class Itinerary {
 public:
  // Schedules the trip. A limit that it already breaks is relaxed, so that it may get no worse.
  Itinerary(const Trip& trip, double now_s);

  // A copy with the order's stops in the given gaps, not yet scheduled. The legs are those into
  // and out of each new stop; in one gap, `after_pickup` leads straight to the drop-off.
  struct Insertion {
    size_t pickup_gap, dropoff_gap;
    Cost to_pickup, after_pickup, to_dropoff, after_dropoff;
  };
  Itinerary(const Itinerary& base, const Ride& ride, const Insertion& insertion);

  // Leaves as early as it can among the departures that wait least and make no stop late. That
  // departure also gives every rider the shortest ride, so no other one needs trying.
  void schedule();

  void check_times(Violations& violations, double slack_s = 0) const;
  // Checks seats and compatibility while `rider` is on board, or throughout for kNone.
  void check_cabin(Index rider, Violations& violations) const;

  const Trip& trip() const { return *trip_; }
  Span<Visit> visits() const { return {visits_.data(), count_}; }
  double earliest_s() const { return earliest_s_; }
  double latest_s() const { return latest_s_; }
  double departure_s() const { return departure_s_; }
  // Gives the arrival at the destination, or at the last stop if there is no destination.
  double arrival_s() const { return arrival_s_; }
  double arrive_by_s() const { return arrive_by_s_; }
  double wait_s() const { return wait_s_; }
  bool is_silent() const { return is_silent_; }

  // Lists the limits that the trip breaks, but for those that GPS noise could explain.
  Vector<Obstacle> broken_limits() const;
  // Gives an obstacle if the car has stopped reporting its position.
  Vector<Obstacle> silence() const;

 private:
  Visit visit_of(const Ride& ride, Index rider, bool is_pickup, Cost leg) const;
  void share_dwells();
  void depart_at(double departure_s);
  void tolerate_broken_limits();

  const Trip* trip_;
  double earliest_s_, latest_s_, max_wait_s_, arrive_by_s_;
  bool is_silent_;
  Cost last_leg_;  // to the destination
  double departure_s_ = 0, wait_s_ = 0, arrival_s_ = 0;
  size_t count_ = 0;
  std::array<Visit, kMaxStops + 2> visits_;
};

// Lists the broken limits of each trip. A null trip has none.
Vector<Vector<Obstacle>> broken_limits(const Vector<const Trip*>& trips, double now_s);

}  // namespace shunlu
