// The stops from which a search chooses for an order: the directions at a door on a main road, and
// the meeting points of a rider who walks. docs/meeting_points.md has the rules.
#pragma once

#include <memory>

#include "roads/lower_bounds.h"
#include "walking/meeting_points.h"

namespace shunlu {

// It stands for a drive that no road makes, and still fits in a row of a book.
inline constexpr int64_t kFarMs = 1'000'000'000;

enum End { kPickup, kDropoff };
inline constexpr End kEnds[] = {kPickup, kDropoff};

struct CandidateStop : EdgePosition {
  Cost ride;  // its share of a ride: with that of the other end, a lower bound
  uint32_t along_dm;
  uint16_t walk_dm;
  uint16_t group;  // the rides of a group's stops differ only by their shares
};
static_assert(sizeof(CandidateStop) == 48);

// Recall bounds the drives to and from an order's doors. This is how much shorter those of any
// candidate can be, by the triangle inequality. `direct_ms` stands in for the direct ride.
struct DoorSlack {
  int32_t to_pickup_ms = 0, from_pickup_ms = 0, to_dropoff_ms = 0, from_dropoff_ms = 0;
  int32_t together_ms = 0;  // the least of a ride, less the drives that its two stops can save

  int64_t direct_ms() const { return int64_t{together_ms} + to_pickup_ms + from_dropoff_ms; }
};

struct WalkRules {
  float speed_mps = 1, weight_s_per_m = 0;
};

// One end of an order, as its rider gave it.
struct OrderEnd {
  SnappedPoint door;  // or the nearest meeting point, if no road is near the door
  bool has_door;
  Point place;
  const MeetingPoints* meeting_points;  // null for a rider who does not walk
};

class CandidateStops {
 public:
  using Ptr = std::shared_ptr<const CandidateStops>;

  // Null if each end has only its door.
  static Ptr of(const Map& map, const std::array<OrderEnd, 2>& ends, WalkRules rules);
  // The same on other weights, where the doors are these. `own` may be null.
  static Ptr reweighted(const Map& map, const CandidateStops* own,
                        const std::array<SnappedPoint, 2>& doors);

  Span<CandidateStop> at(End end) const {
    return end == kPickup ? Span(stops_.data(), pickup_count_)
                          : Span(stops_.data() + pickup_count_, stops_.size() - pickup_count_);
  }
  const Map* map() const { return map_; }
  SnappedPoint point(End end, size_t index) const;

  // What the ride between two stops costs beyond their shares. It is never negative.
  Cost beyond_shares(const CandidateStop& pickup, const CandidateStop& dropoff) const {
    return between_groups_[pickup.group * dropoff_group_count_ + dropoff.group];
  }
  LiveCost live_ride(const CandidateStop& pickup, const CandidateStop& dropoff) const;

  // Says whether some candidate lies away from the doors.
  bool is_spread() const { return spread_m > 0; }
  bool walks() const { return max_walk_dm[kPickup] > 0 || max_walk_dm[kDropoff] > 0; }
  double walk_s(int walk_dm) const { return walk_dm / (10.0 * rules.speed_mps); }
  // Says whether the straight line from a door leaves that point within the walk.
  bool may_walk_to(End end, Point point) const {
    const Point line = point - places[end];
    // The margin covers the rounding of a walk.
    const double within_m = 0.101 * max_walk_dm[end] + 1;
    return max_walk_dm[end] > 0 && dot(line, line) <= within_m * within_m;
  }

  void prefetch() const;

  DoorSlack slack;
  WalkRules rules;
  int max_walk_dm[2] = {}, max_both_walks_dm = 0;
  float spread_m = 0;  // no pickup is further from the snapped door
  Point places[2];
  WalkPosition walk_starts[2];

 private:
  void add(const SnappedPoint& stop, int walk_dm);
  void route_rides(const std::array<SnappedPoint, 2>& doors);
  void measure_slack(const std::array<SnappedPoint, 2>& doors, const Vector<LiveCost>& rides);
  void group_rides(Vector<LiveCost> rides);

  const Map* map_;
  bool has_door_[2] = {true, true};
  uint32_t pickup_count_ = 0, dropoff_group_count_ = 0;
  Vector<CandidateStop> stops_;  // the pickups, then the drop-offs; each end's door comes first
  // Most rides leave and enter a neighbourhood by a few roads, so this is far smaller than a table
  // of all the pairs.
  Vector<Cost> between_groups_;
  // On live speeds: the measured part of each stop's share, and then of `between_groups_`.
  Vector<int32_t> measured_ms_;
};

}  // namespace shunlu
