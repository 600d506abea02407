#include "walking/meeting_points.h"

#include <algorithm>
#include <tuple>

namespace shunlu {
namespace {

constexpr int kMostChosen = 20;
// Two points of one road that are nearer than this are the same stop.
constexpr double kSameStopM = 5;
constexpr double kClearOfJunctionM = 10;

enum class Kind : uint8_t { kFootpath, kNearest, kFurthest };

struct Spot {
  Index road;
  double along_m;
  int walk_dm;
  Kind kind;
  bool walks_backward;  // against the road's link
  bool is_last_resort;
};

bool is_two_way(const Map& map, Index road) {
  return map.segments[2 * road].drivable && map.segments[2 * road + 1].drivable;
}

Projection projection_at(const Map& map, Index road, double along_m, Point door) {
  const auto shape = map.shapes[road];
  along_m = std::clamp(along_m, 0.0, length_m(map, road));
  const ShapePoint* const end = std::partition_point(
      shape.begin() + 1, shape.end() - 1,
      [&](const ShapePoint& at) { return at.along_m < along_m || at.along_m == 0; });
  const Point line = end->point - end[-1].point;
  const double share = (along_m - end[-1].along_m) / (end->along_m - end[-1].along_m);
  const Point point = end[-1].point + line * share;
  return {road, along_m, point, line, dot(point - door, point - door)};
}

// Lists the spots on the roads that a walk from the door reaches.
class SpotFinder {
 public:
  SpotFinder(const Map& map, const WalkQuery& query, const WalkPosition& door, int max_walk_dm,
             double spacing_m, Vector<Spot>& spots)
      : map_(map),
        network_(*map.walking),
        query_(query),
        door_(door),
        max_walk_dm_(max_walk_dm),
        spacing_m_(spacing_m),
        spots_(spots) {}

  void find() {
    if (may_stop(network_.links[door_.link])) add_link(door_.link);
    for (const Index junction : query_.reached()) {
      for (const Index exit : network_.exits_of(junction)) {
        const WalkLink& link = network_.links[link_of(exit)];
        if (link.road == kNone || link_of(exit) == door_.link) continue;
        // Each link is taken once: from its start, if the walk reaches that.
        if (runs_backward(exit) && end_dm(link, 0) != kNoWalk) continue;
        if (end_dm(link, runs_backward(exit)) != kNoWalk && may_stop(link)) add_link(link_of(exit));
      }
    }
  }

 private:
  int end_dm(const WalkLink& link, int end) const {
    return query_.junction_dm(link.junctions[end], link.has(WalkLink::kPrivate));
  }

  bool may_stop(const WalkLink& link) const {
    if (link.road == kNone) return false;
    if (link.has(WalkLink::kPrivateRoad) && link.road != network_.links[door_.link].road)
      return false;
    const Segment* const both = &map_.segments[2 * link.road];
    return both[0].may_stop && (both[0].drivable || both[1].drivable) &&
           length_m(map_, link.road) > 0;
  }

  void add(const WalkLink& link, int along_dm, int walk_dm, Kind kind, bool walks_backward) {
    if (walk_dm > max_walk_dm_) return;
    const bool is_last_resort = kind != Kind::kFootpath && link.has(WalkLink::kLastResort);
    spots_.push_back({link.road, link.road_start_m + 0.1 * along_dm, walk_dm, kind, walks_backward,
                      is_last_resort && spacing_m_ == 0});
  }

  void add_link(Index index) {
    const WalkLink& link = network_.links[index];
    const int ends_dm[2] = {end_dm(link, 0), end_dm(link, 1)};
    const auto walk_to = [&](int along_dm) {
      int64_t best =
          std::min(int64_t{ends_dm[0]} + along_dm, int64_t{ends_dm[1]} + link.length_dm - along_dm);
      if (index == door_.link)
        best = std::min<int64_t>(best,
                                 door_.off_link_dm + std::abs(along_dm - door_.to_junction_dm[0]));
      return int(std::min<int64_t>(best, kNoWalk));
    };
    for (const int end : {0, 1})
      if (link.has(WalkLink::kFootpathAtStart << end))
        add(link, end * link.length_dm, walk_to(end * link.length_dm), Kind::kFootpath, false);
    if (link.length_dm == 0) return add_beside_crossing(link, ends_dm[0]);

    if (spacing_m_ > 0) {
      const double first = std::ceil(link.road_start_m / spacing_m_ - 0.5);
      for (double at_m = (first + 0.5) * spacing_m_ - link.road_start_m;
           at_m < 0.1 * link.length_dm; at_m += spacing_m_)
        add(link, to_dm(at_m), walk_to(to_dm(at_m)), Kind::kNearest, false);
      return;
    }
    const int low_dm = link.clear_dm[0], high_dm = link.length_dm - link.clear_dm[1];
    const auto walk_along = [&](int from_dm, int walked_dm, bool backward) {
      if (walked_dm > max_walk_dm_) return;
      const int left_dm = max_walk_dm_ - walked_dm;
      const int first_dm = std::max(low_dm, backward ? from_dm - left_dm : from_dm);
      const int last_dm = std::min(high_dm, backward ? from_dm : from_dm + left_dm);
      if (first_dm > last_dm) return;
      for (const Kind kind : {Kind::kNearest, Kind::kFurthest}) {
        const int at_dm = (kind == Kind::kNearest) == backward ? last_dm : first_dm;
        // If it is shorter, the walk comes from the other side.
        const int walk_dm = walked_dm + std::abs(at_dm - from_dm);
        if (walk_to(at_dm) == walk_dm) add(link, at_dm, walk_dm, kind, backward);
      }
    };
    walk_along(0, ends_dm[0], false);
    walk_along(link.length_dm, ends_dm[1], true);
    if (index != door_.link) return;
    for (const bool backward : {false, true})
      walk_along(door_.to_junction_dm[0], door_.off_link_dm, backward);
  }

  // On a road that is closed to walkers, a car stops just beside the way that meets it.
  void add_beside_crossing(const WalkLink& link, int walked_dm) {
    if (link.has(WalkLink::kFootpathAtStart)) return;
    for (const bool backward : {false, true}) {
      const int along_dm = backward ? -link.clear_dm[0] : link.clear_dm[0];
      const double along_m = link.road_start_m + 0.1 * along_dm;
      if (std::min(along_m, length_m(map_, link.road) - along_m) >= kClearOfJunctionM)
        add(link, along_dm, walked_dm + link.clear_dm[0], Kind::kNearest, backward);
    }
  }

  const Map& map_;
  const WalkingNetwork& network_;
  const WalkQuery& query_;
  const WalkPosition door_;
  const int max_walk_dm_;
  const double spacing_m_;
  Vector<Spot>& spots_;
};

// Keeps the nearest and the furthest spot of each road, for each direction of walking along it.
void keep_extremes(Vector<Spot>& spots) {
  const auto group = [](const Spot& spot) {
    return std::tuple(spot.road, spot.kind, spot.walks_backward);
  };
  const auto rank = [&](const Spot& spot) {
    return std::tuple(group(spot), spot.kind == Kind::kFurthest ? -spot.walk_dm : spot.walk_dm,
                      spot.along_m);
  };
  std::sort(spots.begin(), spots.end(),
            [&](const Spot& a, const Spot& b) { return rank(a) < rank(b); });
  const auto is_repeat = [&](const Spot& a, const Spot& b) {
    return group(a) == group(b) && a.kind != Kind::kFootpath;
  };
  spots.erase(std::unique(spots.begin(), spots.end(), is_repeat), spots.end());
}

struct Option {
  Spot spot;
  Projection at;
  double weight2 = 1;
  double gap_m2 = 1e12;  // to the nearest chosen point
};

// Moves the chosen options to the front, by weighted farthest-point sampling, and counts them.
size_t choose(const Map& map, Vector<Option>& options) {
  size_t chosen = 0;
  const auto take = [&](size_t index) {
    std::swap(options[chosen], options[index]);
    const Option& taken = options[chosen++];
    for (size_t i = chosen; i < options.size(); ++i) {
      Option& other = options[i];
      const Point gap = other.at.point - taken.at.point;
      const double same_m = other.spot.kind == Kind::kFootpath   ? 0.25
                            : other.spot.road == taken.spot.road ? kSameStopM
                                                                 : 1;
      other.gap_m2 = dot(gap, gap) < same_m * same_m ? 0 : std::min(other.gap_m2, dot(gap, gap));
    }
  };
  for (size_t i = 0; i < options.size(); ++i)
    if (options[i].spot.kind == Kind::kFootpath && options[i].gap_m2 > 0) take(i);
  for (Option& option : options) option.weight2 = option.spot.kind == Kind::kNearest ? 4 : 1;
  for (int left = kMostChosen; left > 0 && chosen < options.size();) {
    const auto best = std::max_element(options.begin() + chosen, options.end(),
                                       [](const Option& a, const Option& b) {
                                         return a.weight2 * a.gap_m2 < b.weight2 * b.gap_m2;
                                       });
    if (best->gap_m2 == 0) break;
    left -= 1 + (map.is_main[best->spot.road] && is_two_way(map, best->spot.road));
    take(best - options.begin());
  }
  return chosen;
}

}  // namespace

std::optional<MeetingPoints> meeting_points(const Map& map, Point door, Point /*other_door*/,
                                            double max_walk_m, double radius_m, double spacing_m) {
  if (!map.walking) return std::nullopt;
  const auto position = map.walking->door_at(door, radius_m);
  if (!position) return std::nullopt;
  MeetingPoints found{*position, to_dm(max_walk_m > 0 ? max_walk_m : 0), {}};

  thread_local WalkQuery query;
  thread_local Vector<Spot> spots;
  thread_local Vector<Option> options;
  query.reset(*map.walking, *position, WalkQuery::kDoor, found.max_walk_dm);
  spots.clear();
  SpotFinder(map, query, *position, found.max_walk_dm, spacing_m, spots).find();
  if (spacing_m == 0) keep_extremes(spots);
  const bool has_better = std::any_of(spots.begin(), spots.end(),
                                      [](const Spot& spot) { return !spot.is_last_resort; });
  options.clear();
  for (const Spot& spot : spots)
    if (!spot.is_last_resort || !has_better)
      options.push_back({spot, projection_at(map, spot.road, spot.along_m, door)});
  if (spacing_m == 0) options.resize(choose(map, options));

  found.points.reserve(options.size());
  for (const Option& option : options) {
    // It is measured as a booked stop will be.
    const auto stop = map.walking->stop_at(map, option.at.link, option.at.along_m);
    const int walk_dm = stop ? query.walk_dm(*stop) : kNoWalk;
    if (walk_dm != kNoWalk) found.points.push_back({option.at, walk_dm});
  }
  std::sort(found.points.begin(), found.points.end(), [](const auto& a, const auto& b) {
    return std::tie(a.walk_dm, a.at.link, a.at.along_m) <
           std::tie(b.walk_dm, b.at.link, b.at.along_m);
  });
  return found;
}

}  // namespace shunlu
