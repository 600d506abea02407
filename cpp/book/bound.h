// A lower bound on an order's detour. It passes every order within a trip's budget, and few others.
#pragma once

#include <algorithm>
#include <tuple>

#include "book/obstacle.h"
#include "book/trip.h"
#include "roads/one_to_many.h"

namespace shunlu {

// A trip's budget, in the map's own milliseconds.
struct Budget {
  Budget() = default;
  Budget(bool has_destination, int64_t ms) : has_destination(has_destination), ms(ms) {}
  explicit Budget(const Trip& trip)
      : has_destination(trip.has_destination()),
        ms(static_cast<int64_t>(std::ceil(1000 * trip.spare_map_s()) + 1)) {}

  Reason reason() const { return has_destination ? Reason::kDetourTooLong : Reason::kPickupTooFar; }
  // Says whether an insertion drives too far at every departure.
  bool is_exceeded_by(Cost to_pickup, Cost added) const {
    return (has_destination ? added : to_pickup).duration_ms() > ms;
  }

  bool has_destination;
  int64_t ms;
};

// No feasible insertion adds a longer leg.
inline int64_t longest_new_leg_ms(const Trip& trip) {
  if (!trip.has_destination() && !trip.stops.empty()) return kAnyMs;
  return trip.remaining().duration_ms() + Budget(trip).ms;
}

// No feasible pickup is further from the trip's start, nor any drive to a destination longer. The
// margin is for the rounding to milliseconds, which makes a short segment a little too fast.
inline double farthest_drive_m(const Trip& trip, double speed_mps) {
  return 1.01 * speed_mps * (trip.remaining().duration_ms() + Budget(trip).ms) / 1000 + 10;
}

// Lower bounds on what a gap adds to the driving: with an order's pickup, its drop-off, or both.
// `bounds` gives each gap's `leg`, and lower bounds on what `fill_reroutes` asks for. Each leg is
// bounded by itself, since free turns at stops break the triangle inequality.
template <class Bounds>
[[gnu::always_inline]] inline int64_t added_by_pickup_ms(const Bounds& bounds, size_t gap) {
  return bounds.to_pickup(gap) + bounds.from_pickup(gap) - bounds.leg(gap);
}
template <class Bounds>
[[gnu::always_inline]] inline int64_t added_by_dropoff_ms(const Bounds& bounds, size_t gap) {
  return bounds.to_dropoff(gap) + bounds.from_dropoff(gap) - bounds.leg(gap);
}
template <class Bounds>
[[gnu::always_inline]] inline int64_t added_by_both_ms(const Bounds& bounds, size_t gap,
                                                       int64_t direct_ms) {
  return bounds.to_pickup(gap) + direct_ms + bounds.from_dropoff(gap) - bounds.leg(gap);
}

// The same for a pair of gaps.
template <class Bounds>
[[gnu::always_inline]] inline int64_t added_ms(const Bounds& bounds, int64_t direct_ms, size_t i,
                                               size_t j) {
  return i == j ? added_by_both_ms(bounds, i, direct_ms)
                : added_by_pickup_ms(bounds, i) + added_by_dropoff_ms(bounds, j);
}

// The least of any pair.
template <class Bounds>
[[gnu::always_inline]] inline int64_t least_added_ms(size_t gap_count, int64_t direct_ms,
                                                     const Bounds& bounds) {
  int64_t least_ms = INT64_MAX, later_dropoff_ms = INT64_MAX / 2;
  for (size_t gap = gap_count; gap-- > 0;) {
    least_ms = std::min(least_ms, added_by_both_ms(bounds, gap, direct_ms));
    if (gap + 1 < gap_count)
      least_ms = std::min(least_ms, added_by_pickup_ms(bounds, gap) + later_dropoff_ms);
    if (gap > 0) later_dropoff_ms = std::min(later_dropoff_ms, added_by_dropoff_ms(bounds, gap));
  }
  return least_ms;
}

template <class Bounds>
[[gnu::always_inline]] inline bool may_be_feasible(size_t gap_count, Budget budget,
                                                   int64_t direct_ms, const Bounds& bounds) {
  if (budget.has_destination) return least_added_ms(gap_count, direct_ms, bounds) <= budget.ms;
  int64_t least_ms = INT64_MAX;
  for (size_t gap = 0; gap < gap_count; ++gap) least_ms = std::min(least_ms, bounds.to_pickup(gap));
  return least_ms <= budget.ms;
}

// Holds those bounds for every gap.
struct GapBounds {
  template <class Bounds>
  GapBounds(size_t gap_count, int64_t direct_ms, const Bounds& bounds) {
    for (size_t gap = 0; gap < gap_count; ++gap) {
      // Read before any is stored, so that each drive is looked up once.
      std::tie(both_ms[gap], pickup_ms[gap], dropoff_ms[gap]) =
          std::tuple(added_by_both_ms(bounds, gap, direct_ms), added_by_pickup_ms(bounds, gap),
                     added_by_dropoff_ms(bounds, gap));
    }
  }

  std::array<int64_t, kMaxStops + 1> pickup_ms, dropoff_ms, both_ms;
};

// Turns bounds on the drives to and from an order's doors into bounds on those of its candidates.
// A query that goes no further than `within_ms` says no more of a door that lies beyond.
template <class Bounds>
struct SlackBounds {
  Bounds doors;
  const DoorSlack& slack;
  int64_t within_ms;

  int64_t leg(size_t gap) const { return doors.leg(gap); }
  int64_t to_pickup(size_t gap) const { return known(doors.to_pickup(gap)) - slack.to_pickup_ms; }
  int64_t to_dropoff(size_t gap) const {
    return known(doors.to_dropoff(gap)) - slack.to_dropoff_ms;
  }
  int64_t from_pickup(size_t gap) const {
    return known(doors.from_pickup(gap)) - slack.from_pickup_ms;
  }
  int64_t from_dropoff(size_t gap) const {
    return known(doors.from_dropoff(gap)) - slack.from_dropoff_ms;
  }
  // A door with no way to it is no further than the slack that stands for that.
  int64_t known(int64_t ms) const { return std::min({ms, within_ms, kFarMs}); }
};

// Says whether the rider may be able to walk to one of the trip's stops. No bound covers those.
template <class Place>
bool may_share_a_stop(const Place* places, size_t gap_count, const CandidateStops& candidates) {
  for (size_t place = 1; place < gap_count; ++place)
    if (candidates.may_walk_to(places[place].point)) return true;
  return false;
}

}  // namespace shunlu
