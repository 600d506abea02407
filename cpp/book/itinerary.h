#pragma once

#include "book/bound.h"
#include "book/obstacle.h"
#include "book/trip.h"

namespace shunlu {

// Stops this close are one place: the car stands there once. It is a time, since a search may know
// no distances yet, and so short that at a town's speeds the car is within kAtStopM of both.
inline constexpr int64_t kSamePlaceMs = 1500;
inline bool is_same_place(LiveCost leg) { return leg.duration_ms() <= kSamePlaceMs; }

struct Visit {
  const Ride* ride;
  Index rider;
  bool is_pickup;
  LiveCost leg;  // from the place before
  double deadline_s;
  double dwell_s;  // 0 where the next stop is at the same place, and takes this one's dwell
  double tolerated_ride_s;  // of a drop-off: the ride before any insertion, if that is too long
  // The rest is set once it is scheduled.
  double leg_starts_s, leg_s;
  double time_s;              // the start of its dwell
  double ride_s, max_ride_s;  // of a drop-off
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
    LiveCost to_pickup, after_pickup, to_dropoff, after_dropoff;
    LiveCost added;  // to the trip's driving
  };
  Itinerary(const Itinerary& base, const Ride& ride, const Insertion& insertion);

  // Leaves as early as it can among the departures that wait least and make no stop late. If that
  // breaks a limit which other hours' traffic would not, it chooses in the same way among the
  // departures that break none.
  void schedule();

  // Gives the limit on the detour, or with no destination on the drive to a new pickup, for a plan
  // that leaves under `factor`.
  double max_driving_s(double factor) const {
    if (!has_destination()) return trip_->max_approach_s;
    return factor == factor_ ? max_detour_s_ : max_detour_s(factor);
  }
  // Gives the trip's budget. Many orders ask one itinerary for it, and a plain drive needs none.
  Budget budget() const { return budget_ ? *budget_ : budget_.emplace(*trip_); }
  void check_times(Violations& violations, double slack_s = 0) const;
  // Checks seats and compatibility while `rider` is on board, or throughout for kNone.
  void check_cabin(Index rider, Violations& violations) const;

  // Bounds on when the car is at the start of a gap, and on how long it stands there.
  struct Leaving {
    double soonest_s, least_dwell_s, latest_s;
  };
  const Leaving& leaving(size_t gap) const;
  // Say whether the car comes to a new pickup after that leg too early for its window, or too late,
  // at every departure. The itinerary is the one without the order.
  bool is_early(const Leaving& at, LiveCost leg, double earliest_s) const {
    return at.latest_s + drive_s(at.latest_s, leg) + max_wait_s_ + 2 * kRoundingS < earliest_s;
  }
  bool is_late(const Leaving& at, LiveCost leg, double earliest_s, double latest_s) const {
    const double soonest_s = at.soonest_s + !is_same_place(leg) * at.least_dwell_s;
    return std::max(soonest_s + drive_s(soonest_s, leg), earliest_s) > latest_s + 2 * kRoundingS;
  }

  double factor_at(double time_s) const { return factors_.at(time_s); }
  double drive_s(double departure_s, LiveCost leg) const {
    return factors_.drive_s(departure_s, leg);
  }
  double scaled_s(double factor, LiveCost cost) const {
    return trip_->hour_factors.scaled_s(factor, cost);
  }
  // Gives the departure from which the leg ends at that time.
  double departure_for_s(double arrival_s, LiveCost leg) const {
    return arrival_s - factors_.drive_before_s(arrival_s, leg);
  }

  // Gives what the trip has driven and has yet to, without any new order.
  LiveCost whole_drive() const { return whole_drive_; }
  LiveCost detour() const { return detour_; }
  LiveCost solo() const { return trip_->solo; }
  bool has_destination() const { return has_destination_; }
  double max_wait_s() const { return max_wait_s_; }
  double now_s() const { return now_s_; }
  const Trip& trip() const { return *trip_; }
  Span<Visit> visits() const { return {visits_.data(), count_}; }
  double earliest_s() const { return earliest_s_; }
  double latest_s() const { return latest_s_; }
  double departure_s() const { return departure_s_; }
  double departure_factor() const { return factor_; }
  const CachedFactors& factors() const { return factors_; }
  // Gives the driving that all riders add.
  double detour_s() const { return scaled_s(detour_factor(), detour_ - trip_->excused); }
  // Gives the arrival at the destination, or at the last stop if there is no destination.
  double arrival_s() const { return arrival_s_; }
  // Gives the start, the seconds and the metres of each of the trip's legs.
  Vector<std::array<double, 3>> legs() const;
  double arrive_by_s() const { return arrive_by_s_; }
  double wait_s() const { return wait_s_; }
  bool is_silent() const { return is_silent_; }

  // Lists the limits that the trip breaks, but for those that GPS noise could explain.
  Vector<Obstacle> broken_limits() const;
  // Gives an obstacle if the car has stopped reporting its position.
  Vector<Obstacle> silence() const;

 private:
  Visit visit_of(const Ride& ride, Index rider, bool is_pickup, LiveCost leg) const;
  void share_dwells();
  void depart_at(double departure_s);
  void tolerate_broken_limits();
  void keep_time_saved();
  double max_detour_s(double factor) const;
  double detour_factor() const;
  bool is_within_budget(double factor) const;

  double longest_ride_s(const Ride& ride, double boarded_s) const {
    return trip_->limits.extra_ride(ride).longest_s(drive_s(boarded_s, ride.live_direct()));
  }

  // departure_search.cpp holds these.
  struct Excesses;
  Excesses excesses() const;
  double next_breakpoint_s() const;
  void seek_feasible_departure(double last_s);

  const Trip* trip_;
  double now_s_, earliest_s_, latest_s_, max_wait_s_, arrive_by_s_;
  bool has_destination_, is_silent_, has_late_stop_ = false;
  CachedFactors factors_;
  LiveCost whole_drive_, detour_;
  double max_detour_s_ = 0;  // at its own departure
  mutable std::optional<Budget> budget_;
  LiveCost last_leg_;  // to the destination
  double departure_s_ = 0, factor_ = 1, wait_s_ = 0, last_leg_s_ = 0, arrival_s_ = 0;
  size_t count_ = 0;
  std::array<Visit, kMaxStops + 2> visits_;

  mutable bool knows_leaving_ = false;
  mutable std::array<Leaving, kMaxStops + 1> leaving_;
};

// Lists the broken limits of each trip. A null trip has none.
Vector<Vector<Obstacle>> broken_limits(const Vector<const Trip*>& trips, double now_s);

}  // namespace shunlu
