// The roads between a trip's gaps and any order, prepared once for a search.
#pragma once

#include "book/bound.h"
#include "book/insertion.h"
#include "roads/batched_sweep.h"

namespace shunlu {

// One OneToManyQuery out of the start, and one into the end, of each gap.
class PerGapQueries {
 public:
  struct GapLowerBounds {
    LowerBounds from_start, to_end;
    int64_t leg_ms;
  };

  // The lower bounds that `least_added_ms` reads.
  struct Bounds {
    const GapLowerBounds* at;
    PackedPosition pickup, dropoff;

    int64_t leg(size_t gap) const { return at[gap].leg_ms; }
    int64_t to_pickup(size_t gap) const { return at[gap].from_start.to(pickup); }
    int64_t to_dropoff(size_t gap) const { return at[gap].from_start.to(dropoff); }
    int64_t from_pickup(size_t gap) const { return at[gap].to_end.from(pickup); }
    int64_t from_dropoff(size_t gap) const { return at[gap].to_end.from(dropoff); }
  };

  void reset(const Map& map, const Trip& trip, size_t lookups);

  // After `reset`. There is one for each gap.
  const GapLowerBounds* lower_bounds(const Trip& trip);

  // Starts to fetch the labels that `best_insertion` reads first.
  void prefetch(const Trip& trip, const Ride& ride) const;
  std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride) const;
  // With the stops where `timed` has them.
  std::variant<Match, Reason> measure(const Itinerary& base, const Ride& ride,
                                      const Match& timed) const;

 private:
  struct Roads;

  std::array<OneToManyQuery, kMaxStops + 1> from_start_, to_end_;
  std::array<GapLowerBounds, kMaxStops + 1> lower_bounds_;
};

// For a trip with a few stops, two sweeps in place of two for each gap. Times alone settle which
// insertions are feasible. The distances of just those insertions are then read off labels.
class BatchedGapQueries {
 public:
  static bool suits(const Map& map, const Trip& trip, size_t lookups);

  void reset(const Map& map, const Trip& trip, double now_s);

  bool may_be_feasible(PackedPosition pickup, PackedPosition dropoff, int64_t direct_ms) const {
    return !pickup.entry || !dropoff.entry ||
           is_in_budget({from_starts_.lower_bounds_to(pickup), to_ends_.lower_bounds_from(pickup),
                         from_starts_.lower_bounds_to(dropoff), to_ends_.lower_bounds_from(dropoff),
                         less_legs_},
                        direct_ms);
  }

  void prefetch(const Trip&, const Ride&) const {}
  std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride) const;

 private:
  struct Bounds {
    SimdTimes to_pickups, from_pickups, to_dropoffs, from_dropoffs;
    const SimdTimes& less_legs;

    static int64_t whole(float ms) { return static_cast<int64_t>(ms < 1e15f ? ms : 1e15f); }
    int64_t leg(size_t gap) const { return -whole(less_legs[gap]); }
    int64_t to_pickup(size_t gap) const { return whole(to_pickups[gap]); }
    int64_t to_dropoff(size_t gap) const { return whole(to_dropoffs[gap]); }
    int64_t from_pickup(size_t gap) const { return whole(from_pickups[gap]); }
    int64_t from_dropoff(size_t gap) const { return whole(from_dropoffs[gap]); }
  };

  bool is_in_budget(const Bounds& bounds, int64_t direct_ms) const {
    // First in all lanes at once, which ignores that the pickup must come before the drop-off.
    const SimdTimes to_pickup = bounds.to_pickups + less_legs_, onward = bounds.from_dropoffs;
    const float together = (to_pickup + onward).lowest() + direct_ms;
    const float apart = (to_pickup + bounds.from_pickups).lowest() +
                        (bounds.to_dropoffs + less_legs_ + onward).lowest();
    return std::min(together, apart) <= budget_ms_ &&
           least_added_ms(timed_->gap_count(), direct_ms, bounds) <= budget_ms_;
  }

  BatchedSweep from_starts_, to_ends_;
  PerGapQueries labels_;
  SimdTimes less_legs_;
  int64_t budget_ms_;
  // The trip, with no distances on its legs, so that they break no ties.
  std::optional<Trip> timed_;
  std::optional<Itinerary> timed_base_;
};

}  // namespace shunlu
