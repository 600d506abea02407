#include "walking/spots.h"

#include <algorithm>
#include <tuple>

namespace shunlu {
namespace {

constexpr double kClearOfJunctionM = 10;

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

class SpotFinder {
 public:
  SpotFinder(const Map& map, const WalkQuery& query, int longest_dm, double spacing_m,
             Vector<Spot>& spots)
      : map_(map),
        network_(*map.walking),
        query_(query),
        door_(query.start()),
        max_walk_dm_(query.within_dm()),
        longest_dm_(longest_dm),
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

  void add(const WalkLink& link, int along_dm, int walk_dm, Spot::Kind kind, bool walks_backward) {
    if (walk_dm > max_walk_dm_) return;
    const bool is_last_resort = kind != Spot::kFootpath && link.has(WalkLink::kLastResort);
    spots_.push_back({{link.road, link.road_start_m + 0.1 * along_dm, {}, {}, 0},
                      walk_dm,
                      kind,
                      walks_backward,
                      is_last_resort});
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
        add(link, end * link.length_dm, walk_to(end * link.length_dm), Spot::kFootpath, false);
    if (link.length_dm == 0) return add_beside_crossing(link, ends_dm[0]);

    if (spacing_m_ > 0) {
      const double first = std::ceil(link.road_start_m / spacing_m_ - 0.5);
      for (double at_m = (first + 0.5) * spacing_m_ - link.road_start_m;
           at_m < 0.1 * link.length_dm; at_m += spacing_m_)
        add(link, to_dm(at_m), walk_to(to_dm(at_m)), Spot::kNearest, false);
      return;
    }
    const int low_dm = link.clear_dm[0], high_dm = link.length_dm - link.clear_dm[1];
    const auto walk_along = [&](int from_dm, int walked_dm, bool backward) {
      if (walked_dm > longest_dm_) return;
      const int left_dm = longest_dm_ - walked_dm;
      const int first_dm = std::max(low_dm, backward ? from_dm - left_dm : from_dm);
      const int last_dm = std::min(high_dm, backward ? from_dm : from_dm + left_dm);
      if (first_dm > last_dm) return;
      for (const Spot::Kind kind : {Spot::kNearest, Spot::kFurthest}) {
        const int at_dm = (kind == Spot::kNearest) == backward ? last_dm : first_dm;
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

  // A road's links also end where no other road meets it, as at the signals of a crossing.
  double clear_of_start_m(Index segment) const {
    return map_.exits[map_.segments[segment].start_junction].size() > 2 ? kClearOfJunctionM : 0;
  }

  // On a road that is closed to walkers, a car stops just beside the way that meets it.
  void add_beside_crossing(const WalkLink& link, int walked_dm) {
    if (link.has(WalkLink::kFootpathAtStart) || walked_dm == kNoWalk) return;
    for (const bool backward : {false, true}) {
      const int along_dm = backward ? -link.clear_dm[0] : link.clear_dm[0];
      const double along_m = link.road_start_m + 0.1 * along_dm;
      if (along_m >= clear_of_start_m(2 * link.road) &&
          length_m(map_, link.road) - along_m >= clear_of_start_m(2 * link.road + 1))
        add(link, along_dm, walked_dm + link.clear_dm[0], Spot::kNearest, backward);
    }
  }

  const Map& map_;
  const WalkingNetwork& network_;
  const WalkQuery& query_;
  const WalkPosition door_;
  const int max_walk_dm_;
  const int longest_dm_;
  const double spacing_m_;
  Vector<Spot>& spots_;
};

// Keeps the nearest and the furthest spot of each road, for each direction of walking along it.
void keep_extremes(Vector<Spot>& spots) {
  const auto group = [](const Spot& spot) {
    return std::tuple(spot.at.link, spot.walks_backward, spot.kind);
  };
  const auto rank = [&](const Spot& spot) {
    return std::tuple(group(spot), spot.kind == Spot::kFurthest ? -spot.walk_dm : spot.walk_dm,
                      spot.at.along_m);
  };
  std::sort(spots.begin(), spots.end(),
            [&](const Spot& a, const Spot& b) { return rank(a) < rank(b); });
  const auto is_repeat = [&](const Spot& a, const Spot& b) {
    return group(a) == group(b) && a.kind != Spot::kFootpath;
  };
  spots.erase(std::unique(spots.begin(), spots.end(), is_repeat), spots.end());
}

}  // namespace

void find_spots(const Map& map, const WalkQuery& query, Point door, int longest_dm,
                double spacing_m, Vector<Spot>& spots) {
  spots.clear();
  SpotFinder(map, query, longest_dm, spacing_m, spots).find();
  if (!(spacing_m > 0)) {
    keep_extremes(spots);
    const auto is_last_resort = [](const Spot& spot) { return spot.is_last_resort; };
    if (!std::all_of(spots.begin(), spots.end(), is_last_resort))
      spots.erase(std::remove_if(spots.begin(), spots.end(), is_last_resort), spots.end());
  }
  for (Spot& spot : spots) spot.at = projection_at(map, spot.at.link, spot.at.along_m, door);
}

}  // namespace shunlu
