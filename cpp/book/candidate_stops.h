// The stops from which a search chooses for an order: the directions at a door on a main road, and
// the meeting points of a rider who walks. docs/meeting_points.md has the rules.
#pragma once

#include <memory>

#include "book/huge_pages.h"
#include "book/stop_access.h"
#include "roads/one_to_many.h"
#include "walking/meeting_points.h"

namespace shunlu {

// It stands for a drive that no road makes, and still fits in a row of a book.
inline constexpr int64_t kFarMs = 1'000'000'000;

enum End { kPickup, kDropoff };
inline constexpr End kEnds[] = {kPickup, kDropoff};

// Recall bounds the drives to and from an order's doors. This is how much shorter those of any
// candidate can be, by the triangle inequality. `direct_ms` stands in for the direct ride.
struct DoorSlack {
  int32_t to_pickup_ms = 0, from_pickup_ms = 0, to_dropoff_ms = 0, from_dropoff_ms = 0;
  int32_t together_ms = 0;  // the least of a ride, less the drives that its two stops can save

  int64_t direct_ms() const { return int64_t{together_ms} + to_pickup_ms + from_dropoff_ms; }
};

// A Bloom filter of the junctions on which an end's stops lie.
struct JunctionFilter {
  uint64_t bits = 0;

  void add(Index junction) { bits |= uint64_t{1} << junction % 64; }
  bool may_hold(Index junction) const { return junction != kNone && bits >> junction % 64 & 1; }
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
  static Ptr at_doors(const Map& map, const std::array<SnappedPoint, 2>& doors) {
    return reweighted(map, nullptr, {doors[kPickup], doors[kDropoff]}, doors);
  }

  // By end, on other weights. None where closures leave no road near the door.
  using OpenDoors = std::array<std::optional<SnappedPoint>, 2>;
  // The same as `own`, which may be null, on those weights. `ends` are those of the direct ride.
  static Ptr reweighted(const Map& map, const CandidateStops* own, const OpenDoors& doors,
                        const std::array<SnappedPoint, 2>& ends);
  // Of the open candidates that have a ride between them, the two with the least walk. They stand
  // for doors that have none.
  OpenDoors nearest_ride(const Map& map, const OpenDoors& doors) const;

  size_t count(End end) const { return end == kPickup ? pickup_count_ : dropoff_count_; }
  // These are columns, by stop. Whole CostLanes can be read from each.
  //
  // A stop's *share* of a ride, with that of the other end, is a lower bound on the ride.
  const Cost* shares(End end) const { return shares_.data() + first(end); }
  const uint16_t* walks_dm(End end) const { return walks_and_groups_.data() + first(end); }
  // The rides of a group's stops differ only by their shares.
  const uint16_t* groups(End end) const { return walks_dm(end) + shares_.size(); }

  const Map* map() const { return map_; }
  SnappedPoint point(End end, size_t index) const;

  // The ways into the pickups, or out of the drop-offs.
  Span<StopAccess> joining(End end) const { return part(kJoining + end); }
  // The ways on the other side of the stops that are not plain. A plain stop has the same vertices
  // on both sides.
  Span<StopAccess> other_side_of(End end) const { return part(kOtherSide + end); }
  // A few of the ways into the pickups, or out of the drop-offs, with the ride's share added to
  // each offset. The least cost through these bounds that through any.
  Span<StopAccess> frontier(End end) const { return part(kFrontier + end); }

  // By drop-off group: what a ride costs beyond its two shares. It is never negative.
  const Cost* beyond_shares(size_t pickup_group) const {
    return &between_groups_[pickup_group * dropoff_group_count_];
  }
  LiveCost live_ride(size_t pickup, size_t dropoff) const;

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
  bool may_walk_to(Point point) const {
    return may_walk_to(kPickup, point) || may_walk_to(kDropoff, point);
  }

  // Fetches what a search reads of the stops.
  void prefetch() const;

  WalkRules rules;
  int max_walk_dm[2] = {}, max_both_walks_dm = 0;
  float spread_m = 0;  // no pickup is further from the snapped door
  JunctionFilter junctions[2];

 private:
  // All that it takes to make a stop's point again.
  struct Position {
    Index link;
    uint32_t along_dm : 29, has_heading : 1, direction : 1, is_on_junction : 1;
  };
  struct Found {
    SnappedPoint point;
    int walk_dm;
  };
  using FoundStops = std::array<Vector<Found>, 2>;  // by end

  // The first of each pair of lists in `accesses_`, by end.
  static constexpr size_t kJoining = 0, kOtherSide = 2, kFrontier = 4;
  Span<StopAccess> part(size_t list) const {
    return {accesses_.data() + starts_[list], size_t{starts_[list + 1]} - starts_[list]};
  }

  size_t first(End end) const { return end * pickup_count_; }

  FoundStops still_open(const Map& map, const OpenDoors& doors) const;
  void set_stops(const FoundStops& found, const std::array<SnappedPoint, 2>& doors);
  void measure_slack(const std::array<Vector<EdgePosition>, 2>& stops,
                     const std::array<SnappedPoint, 2>& doors, const Vector<LiveCost>& rides);
  void group_rides(Vector<LiveCost> rides);
  void list_accesses(const std::array<Vector<EdgePosition>, 2>& stops);

  uint32_t starts_[7] = {}, pickup_count_ = 0, dropoff_count_ = 0, dropoff_group_count_ = 0;
  bool has_door_[2] = {true, true};
  HugePageVector<StopAccess> accesses_;
  HugePageVector<Cost> shares_;  // the pickups, then the drop-offs
  HugePageVector<uint16_t> walks_and_groups_;
  // Most rides leave and enter a neighbourhood by a few roads, so this is far smaller than a table
  // of all the pairs.
  HugePageVector<Cost> between_groups_;
  // On live speeds: the measured part of each stop's share, and then of `between_groups_`.
  Vector<int32_t> measured_ms_;

 public:
  // The search of a trip with no stops reads nothing from here on.
  DoorSlack slack;
  Point places[2];
  WalkPosition walk_starts[2];

 private:
  const Map* map_;
  Vector<Position> positions_;  // as `shares_`
};

}  // namespace shunlu
