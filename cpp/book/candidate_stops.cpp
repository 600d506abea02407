#include "book/candidate_stops.h"

#include "roads/cost_lanes.h"
#include "roads/many_to_many.h"
#include "roads/snapping.h"
#include "roads/stop_directions.h"

namespace shunlu {
namespace {

int64_t ms_or_far(Cost cost) { return cost.reachable() ? cost.duration_ms() : kFarMs; }

// By how much the drive to each stop (kIn), or from it (kOut), can be shorter than the door's.
Vector<int64_t> savings_ms(const Map& map, const SnappedPoint& door,
                           const Vector<EdgePosition>& stops, Side side) {
  thread_local OneToManyQuery query;
  query.reset(map, door, side);
  Vector<int64_t> savings;
  for (const EdgePosition& stop : stops) {
    int64_t most_ms = 0;
    const auto through = [&](Index vertex, Cost offset) {
      // No route uses such a vertex.
      if (map.locations[vertex].cell == kNone) return;
      most_ms = std::max(most_ms, ms_or_far(query.at(vertex) - offset));
    };
    for_each_end(map, stop, side, through);
    // A car that starts or ends on the same junction is there whichever way it faces.
    if (stop.is_on_junction)
      for_each_end(map, stop, other_side(side),
                   [&](Index vertex, Cost offset) { through(vertex, Cost() - offset); });
    savings.push_back(most_ms);
  }
  return savings;
}

// A matrix of rides, seen from one end: a line for each of its stops.
struct Lines {
  Vector<LiveCost>& rides;
  size_t count, length, line_step, step;

  LiveCost& at(size_t line, size_t i) const { return rides[line * line_step + i * step]; }

  // Takes the line's least cost out of it, and gives that.
  LiveCost reduce(size_t line) const {
    LiveCost least = at(line, 0);
    for (size_t i = 1; i < length; ++i) least = std::min(least, at(line, i));
    if (!least.reachable()) return Cost::of_ms(kFarMs / 10);
    for (size_t i = 0; i < length; ++i)
      if (at(line, i).reachable()) at(line, i) = at(line, i) - least;
    return least;
  }

  bool are_equal(size_t a, size_t b) const {
    for (size_t i = 0; i < length; ++i)
      if (!(at(a, i).cost() == at(b, i).cost()) || at(a, i).measured_ms != at(b, i).measured_ms)
        return false;
    return true;
  }
};

}  // namespace

CandidateStops::Ptr CandidateStops::of(const Map& map, const std::array<OrderEnd, 2>& ends,
                                       WalkRules rules) {
  const bool walks = ends[kPickup].meeting_points || ends[kDropoff].meeting_points;
  if (!walks) return at_doors(map, {ends[kPickup].door, ends[kDropoff].door});

  const auto made = make_on_huge_pages<CandidateStops>();
  made->map_ = &map;
  made->rules = rules;
  made->max_both_walks_dm = static_cast<int>(5 * length(ends[0].place - ends[1].place));
  FoundStops found;
  for (const End end : kEnds) {
    const auto& [door, has_door, place, meeting_points] = ends[end];
    made->has_door_[end] = has_door;
    made->places[end] = place;
    if (has_door)
      for (const SnappedPoint& stop : stop_directions(map, door)) found[end].push_back({stop, 0});
    if (!meeting_points) continue;
    made->walk_starts[end] = meeting_points->door;
    made->max_walk_dm[end] = meeting_points->max_walk_dm;
    for (const auto& [at, walk_dm] : meeting_points->points) {
      if (has_door && length(at.point - door.point) < kSameStopM) continue;
      // A walk of 0 means the door.
      for (const SnappedPoint& stop : stop_directions(map, point_on(map, at.link, at.along_m)))
        found[end].push_back({stop, std::max(walk_dm, 1)});
    }
  }
  made->set_stops(found, {ends[kPickup].door, ends[kDropoff].door});
  return made;
}

CandidateStops::Ptr CandidateStops::reweighted(const Map& map, const CandidateStops* own,
                                               const OpenDoors& doors,
                                               const std::array<SnappedPoint, 2>& ends) {
  const bool walks = own && own->walks();
  if (!walks && !has_directions(map, ends[kPickup]) && !has_directions(map, ends[kDropoff]))
    return nullptr;
  const auto made =
      walks ? make_on_huge_pages<CandidateStops>(*own) : make_on_huge_pages<CandidateStops>();
  made->map_ = &map;
  made->set_stops(made->still_open(map, doors), ends);
  return made;
}

CandidateStops::OpenDoors CandidateStops::nearest_ride(const Map& map,
                                                       const OpenDoors& doors) const {
  const FoundStops found = still_open(map, doors);
  std::array<Vector<EdgePosition>, 2> stops;
  for (const End end : kEnds)
    for (const Found& each : found[end]) stops[end].push_back(each.point);
  const Vector<LiveCost> rides = cost_table(map, stops[kPickup], stops[kDropoff]);
  OpenDoors nearest;
  std::pair least{INT32_MAX, Cost::unreachable()};
  const LiveCost* ride = rides.data();
  for (const Found& pickup : found[kPickup]) {
    for (const Found& dropoff : found[kDropoff]) {
      const std::pair rank{pickup.walk_dm + dropoff.walk_dm, (ride++)->cost()};
      if (rank.second.reachable() && rank.second.distance_dm() > 0 && rank < least)
        least = rank, nearest = {pickup.point, dropoff.point};
    }
  }
  return nearest;
}

CandidateStops::FoundStops CandidateStops::still_open(const Map& map,
                                                      const OpenDoors& doors) const {
  FoundStops found;
  for (const End end : kEnds) {
    if (has_door_[end] && doors[end])
      for (const SnappedPoint& stop : stop_directions(map, *doors[end]))
        found[end].push_back({stop, 0});
    for (size_t i = 0; i < count(end); ++i) {
      const int walk_dm = walks_dm(end)[i];
      const Position at = positions_[first(end) + i];
      const SnappedPoint point = point_on(map, at.link, at.along_dm / 10.0);
      // A junction stays open if only the link by which it is named is closed.
      const bool is_open = at.has_heading      ? point.faces[at.direction]
                           : at.is_on_junction ? point.is_on_junction
                                               : point.faces[0] || point.faces[1];
      if (walk_dm > 0 && is_open)
        found[end].push_back(
            {at.has_heading ? directed(map, point, at.direction) : point, walk_dm});
    }
  }
  return found;
}

SnappedPoint CandidateStops::point(End end, size_t index) const {
  const Position at = positions_[first(end) + index];
  const SnappedPoint found = point_on(*map_, at.link, at.along_dm / 10.0);
  return at.has_heading ? directed(*map_, found, at.direction) : found;
}

void CandidateStops::set_stops(const FoundStops& found, const std::array<SnappedPoint, 2>& doors) {
  pickup_count_ = static_cast<uint32_t>(found[kPickup].size());
  dropoff_count_ = static_cast<uint32_t>(found[kDropoff].size());
  positions_ = Vector<Position>(pickup_count_ + dropoff_count_);
  shares_ = HugePageVector<Cost>(positions_.size() + CostLanes::kCount);
  walks_and_groups_ = HugePageVector<uint16_t>(2 * shares_.size());
  std::array<Vector<EdgePosition>, 2> stops;
  size_t i = 0;
  for (const End end : kEnds) {
    junctions[end] = {};
    for (const auto& [point, walk_dm] : found[end]) {
      stops[end].push_back(point);
      if (point.is_on_junction) junctions[end].add(point.junction(*map_));
      walks_and_groups_[i] = static_cast<uint16_t>(walk_dm);
      const auto along_dm = static_cast<uint32_t>(std::lround(10 * point.along_m));
      positions_[i++] = {point.link, along_dm, point.has_heading, !point.faces[0],
                         point.is_on_junction};
    }
  }
  Vector<LiveCost> rides = cost_table(*map_, stops[kPickup], stops[kDropoff]);
  for (LiveCost& ride : rides)
    if (!ride.reachable()) ride = LiveCost::unreachable();
  measure_slack(stops, doors, rides);
  // Where a meeting point stands for the door, the door's own stop may lie beyond the walk.
  for (const Found& each : found[kPickup])
    if (is_spread())
      spread_m = std::max<float>(spread_m, 1 + length(each.point.point - doors[kPickup].point));
  group_rides(std::move(rides));
  list_accesses(stops);
}

void CandidateStops::list_accesses(const std::array<Vector<EdgePosition>, 2>& stops) {
  Vector<StopAccess> lists[6];
  for (const End end : kEnds) {
    const Side side = end == kPickup ? kIn : kOut;
    lists[kJoining + end] = accesses_of(*map_, stops[end], side);
    for (const StopAccess& each : accesses_of(*map_, stops[end], other_side(side)))
      if (!each.is_plain) lists[kOtherSide + end].push_back(each);
    if (is_spread()) lists[kFrontier + end] = frontier_of(*map_, stops[end], shares(end), side);
  }
  for (size_t i = 0; i < 6; ++i)
    starts_[i + 1] = starts_[i] + static_cast<uint32_t>(lists[i].size());
  accesses_ = HugePageVector<StopAccess>();
  accesses_.reserve(starts_[6]);
  for (const auto& list : lists) accesses_.insert(accesses_.end(), list.begin(), list.end());
}

void CandidateStops::measure_slack(const std::array<Vector<EdgePosition>, 2>& stops,
                                   const std::array<SnappedPoint, 2>& doors,
                                   const Vector<LiveCost>& rides) {
  const auto is_beside = [&](End end) {
    return doors[end].is_on_junction && junctions[end].bits == 0;
  };
  const bool is_spread = walks() || is_beside(kPickup) || is_beside(kDropoff);
  const double off_road_m = walks() ? length(places[kPickup] - doors[kPickup].point) : 0;
  spread_m = is_spread ? 2 + 0.101 * max_walk_dm[kPickup] + off_road_m : 0;

  Vector<int64_t> savings[2][2];  // by end and side
  int64_t most_ms[2][2] = {}, both_ms[2] = {};
  for (const End end : kEnds) {
    for (const Side side : kSides)
      savings[end][side] =
          is_spread ? savings_ms(*map_, doors[end], stops[end], side) : Vector<int64_t>(count(end));
    for (size_t i = 0; i < count(end); ++i) {
      for (const Side side : kSides)
        most_ms[end][side] = std::max(most_ms[end][side], savings[end][side][i]);
      both_ms[end] = std::max(both_ms[end], savings[end][kIn][i] + savings[end][kOut][i]);
    }
  }
  int64_t together_ms = kFarMs;
  const LiveCost* ride = rides.data();
  for (const int64_t to_pickup_ms : savings[kPickup][kIn])
    for (const int64_t from_dropoff_ms : savings[kDropoff][kOut])
      if (const LiveCost each = *ride++; each.reachable())
        together_ms = std::min(together_ms, each.duration_ms() - to_pickup_ms - from_dropoff_ms);
  slack = {int32_t(most_ms[kPickup][kIn]), int32_t(both_ms[kPickup] - most_ms[kPickup][kIn]),
           int32_t(both_ms[kDropoff] - most_ms[kDropoff][kOut]), int32_t(most_ms[kDropoff][kOut]),
           int32_t(together_ms)};
}

void CandidateStops::group_rides(Vector<LiveCost> rides) {
  const size_t pickups = pickup_count_, dropoffs = dropoff_count_;
  const Lines by_end[] = {{rides, pickups, dropoffs, dropoffs, 1},
                          {rides, dropoffs, pickups, 1, dropoffs}};
  measured_ms_.clear();
  between_groups_.clear();
  if (rides.empty()) {
    between_groups_ = {Cost::unreachable()};
    dropoff_group_count_ = 1;
    return;
  }
  Cost* next_share = shares_.data();
  for (const Lines& lines : by_end) {
    for (size_t line = 0; line < lines.count; ++line) {
      const LiveCost share = lines.reduce(line);
      *next_share++ = share.cost();
      if (map_->tagged) measured_ms_.push_back(static_cast<int32_t>(share.measured_ms));
    }
  }

  Vector<size_t> firsts[2];  // by end: the first line of each group
  uint16_t* next_group = &walks_and_groups_[shares_.size()];
  for (const End end : kEnds) {
    for (size_t line = 0; line < by_end[end].count; ++line) {
      const auto same = std::find_if(firsts[end].begin(), firsts[end].end(), [&](size_t first) {
        return by_end[end].are_equal(first, line);
      });
      *next_group++ = static_cast<uint16_t>(same - firsts[end].begin());
      if (same == firsts[end].end()) firsts[end].push_back(line);
    }
  }
  dropoff_group_count_ = static_cast<uint32_t>(firsts[kDropoff].size());
  between_groups_.reserve(firsts[kPickup].size() * dropoff_group_count_);
  for (const size_t pickup : firsts[kPickup]) {
    for (const size_t dropoff : firsts[kDropoff]) {
      const LiveCost rest = by_end[kPickup].at(pickup, dropoff);
      between_groups_.push_back(rest.cost());
      if (map_->tagged) measured_ms_.push_back(static_cast<int32_t>(rest.measured_ms));
    }
  }
}

LiveCost CandidateStops::live_ride(size_t pickup, size_t dropoff) const {
  const size_t between = groups(kPickup)[pickup] * dropoff_group_count_ + groups(kDropoff)[dropoff];
  dropoff += first(kDropoff);
  const Cost ride = shares_[pickup] + between_groups_[between] + shares_[dropoff];
  if (measured_ms_.empty()) return ride;
  return {ride,
          measured_ms_[pickup] + measured_ms_[positions_.size() + between] + measured_ms_[dropoff]};
}

void CandidateStops::prefetch() const {
  prefetch_start(Span(accesses_.data(), starts_[kOtherSide]));
  prefetch_start(shares_);
  prefetch_start(walks_and_groups_);
  prefetch_start(between_groups_);
}

}  // namespace shunlu
