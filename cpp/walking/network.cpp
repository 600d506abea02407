#include "walking/network.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace shunlu {
namespace {

// A sidewalk is at most this far from the middle of its street.
constexpr double kHalfStreetM = 15;
// As in snapping.
constexpr double kOnJunctionM = 0.25;

void require(bool holds, const char* name) {
  if (!holds) throw std::invalid_argument(std::string("walk.") + name + " does not fit the others");
}

bool are_starts(Span<Index> starts, size_t items) {
  return starts.size() > 0 && starts[0] == 0 && starts.end()[-1] == items &&
         std::is_sorted(starts.begin(), starts.end());
}

void check(const WalkArrays<Span>& walk, const Map& map) {
  require(are_starts(walk.exit_starts, walk.exits.size()), "exit_starts");
  require(are_starts(walk.beside_starts, walk.besides.size()) &&
              walk.beside_starts.size() == map.shapes.size() + 1,
          "beside_starts");
  const size_t junctions = walk.exit_starts.size() - 1;
  size_t next_point = 0;
  for (const WalkLink& link : walk.links) {
    require(std::max(link.junctions[0], link.junctions[1]) < junctions && link.length_dm >= 0 &&
                link.length_dm <= kMaxWalkDm && link.first_point >= next_point &&
                link.first_point < walk.points.size() &&
                (link.length_dm > 0 || link.junctions[0] == link.junctions[1]) &&
                (link.road == kNone || link.road < map.shapes.size()) && link.road_start_m >= 0 &&
                link.road_start_m <= kMaxWalkDm,
            "links");
    next_point = link.first_point + size_t{1};
  }
  for (Index junction = 0; junction < junctions; ++junction)
    for (const Index exit : walk.exits_of(junction))
      require(link_of(exit) < walk.links.size() &&
                  walk.links[link_of(exit)].junctions[runs_backward(exit)] == junction,
              "exits");
  for (const Index link : walk.besides) require(link < walk.links.size(), "besides");
  require(walk.boxes.size() == walk_level_starts(walk.links.size()).back(), "boxes");
}

// Whether the line through `start` and `end` passes between the two points, seen from above.
bool separates(Point start, Point end, Point one, Point other) {
  const Point step = end - start;
  const Point across{step[1] * start[2] - step[2] * start[1],
                     step[2] * start[0] - step[0] * start[2],
                     step[0] * start[1] - step[1] * start[0]};
  return (dot(one - start, across) < 0) != (dot(other - start, across) < 0);
}

}  // namespace

Vector<size_t> walk_level_starts(size_t count) {
  Vector<size_t> starts{0};
  do {
    count = std::max<size_t>((count + kWalkBoxSize - 1) / kWalkBoxSize, 1);
    starts.push_back(starts.back() + count);
  } while (count > 1);
  return starts;
}

WalkingNetwork::WalkingNetwork(const WalkArrays<Span>& arrays, const Map& map)
    : WalkArrays<Span>(arrays), level_starts_(walk_level_starts(links.size())) {
  check(*this, map);
}

template <class LinkTest, class PieceTest>
void WalkingNetwork::descend(size_t level, size_t box, Point place, LinkTest&& suits,
                             PieceTest&& accepts, Nearest& nearest) const {
  const size_t first = box * kWalkBoxSize;
  if (level == 0) {
    for (Index link = first; link < std::min(first + kWalkBoxSize, links.size()); ++link) {
      if (!suits(links[link])) continue;
      const auto line = shape(link);
      for (Index piece = 0; piece + 1 < line.size(); ++piece) {
        const Point start = line[piece].point(), step = line[piece + 1].point() - start;
        const double share =
            std::clamp(dot(place - start, step) / std::max(dot(step, step), 1e-9), 0.0, 1.0);
        const Point gap = place - start - step * share;
        if (dot(gap, gap) < nearest.distance_m2 && accepts(start, start + step, place - gap))
          nearest = {dot(gap, gap), link, piece, share, place - gap};
      }
    }
    return;
  }
  const size_t below = level_starts_[level - 1];
  const size_t count = std::min(kWalkBoxSize, level_starts_[level] - below - first);
  double gaps_m2[kWalkBoxSize];
  for (size_t i = 0; i < count; ++i) gaps_m2[i] = boxes[below + first + i].gap_m2(place);
  for (;;) {
    double* const next = std::min_element(gaps_m2, gaps_m2 + count);
    if (!(*next < nearest.distance_m2)) return;
    *next = INFINITY;
    descend(level - 1, first + (next - gaps_m2), place, suits, accepts, nearest);
  }
}

bool WalkingNetwork::crosses_motorway(Point from, Point to) const {
  const auto is_motorway = [](const WalkLink& link) { return link.has(WalkLink::kMotorway); };
  const auto is_crossed = [&](Point start, Point end, Point) {
    return separates(start, end, from, to) && separates(from, to, start, end);
  };
  Nearest crossed{dot(to - from, to - from)};
  descend(top_level(), 0, from, is_motorway, is_crossed, crossed);
  return crossed.link != kNone;
}

template <class LinkTest>
WalkingNetwork::Nearest WalkingNetwork::nearest_way(Point place, double radius_m,
                                                    LinkTest&& suits) const {
  Nearest nearest{radius_m * radius_m};
  descend(top_level(), 0, place, suits, [](Point, Point, Point) { return true; }, nearest);
  // Few doors are near a motorway, so only those pay for a test of every way.
  if (nearest.link == kNone || !crosses_motorway(place, nearest.point)) return nearest;
  const auto is_on_this_side = [&](Point, Point, Point to) { return !crosses_motorway(place, to); };
  nearest = {radius_m * radius_m};
  descend(top_level(), 0, place, suits, is_on_this_side, nearest);
  return nearest;
}

std::optional<WalkPosition> WalkingNetwork::door_at(Point place, double radius_m) const {
  const auto has_doors = [](const WalkLink& link) { return !link.has(WalkLink::kNoDoors); };
  Nearest nearest = nearest_way(place, radius_m, has_doors);
  if (nearest.link == kNone) return std::nullopt;
  // The map joins a sidewalk to its street only at crossings, but a walker steps off it anywhere.
  if (const WalkLink& way = links[nearest.link];
      way.road == kNone && !way.has(WalkLink::kPrivate)) {
    const auto is_street = [&](const WalkLink& link) {
      return has_doors(link) && link.road != kNone && !link.has(WalkLink::kPrivate);
    };
    // Many sidewalks are not tagged as such, so a door that is this near a street is on it.
    const double beyond_m = way.has(WalkLink::kSidewalk) ? std::sqrt(nearest.distance_m2) : 0;
    const Nearest street = nearest_way(place, beyond_m + kHalfStreetM, is_street);
    if (street.link != kNone) nearest = street;
  }
  const auto line = shape(nearest.link);
  double along_m = 0;
  for (Index i = 0; i <= nearest.piece; ++i)
    along_m +=
        length(line[i + 1].point() - line[i].point()) * (i < nearest.piece ? 1 : nearest.share);
  return position(nearest.link, to_dm(along_m), to_dm(std::sqrt(nearest.distance_m2)));
}

std::optional<WalkPosition> WalkingNetwork::stop_at(const Map& map, Index road,
                                                    double along_m) const {
  if (road >= map.shapes.size()) return std::nullopt;
  std::optional<WalkPosition> best;
  const auto rank = [](const WalkPosition& at) {
    return std::tuple(int(at.off_link_dm), bool(at.is_private), at.link);
  };
  const auto look_beside = [&](Index each_road, double at_m) {
    for (const Index index : beside(each_road)) {
      const WalkLink& link = links[index];
      const double from_start_m = at_m - link.road_start_m;
      const double gap_m = std::max(-from_start_m, from_start_m - 0.1 * link.length_dm);
      // The tolerance covers the rounding of a link's length.
      if (gap_m > (link.length_dm == 0 ? kBesideCrossingM : 0.1)) continue;
      const WalkPosition found =
          position(index, to_dm(std::max(from_start_m, 0.0)), gap_m > 0.1 ? to_dm(gap_m) : 0);
      if (!best || rank(found) < rank(*best)) best = found;
    }
  };
  const double rest_m = length_m(map, road) - along_m;
  if (std::min(along_m, rest_m) >= kOnJunctionM) {
    look_beside(road, along_m);
    return best;
  }
  // The answer must not depend on which of a junction's roads names it.
  for (const Index exit : map.exits[map.start_junction(2 * road + (rest_m < along_m))])
    look_beside(link_of(exit), runs_backward(exit) ? length_m(map, link_of(exit)) : 0);
  return best;
}

WalkPosition WalkingNetwork::position(Index index, int along_dm, int off_link_dm) const {
  const WalkLink& link = links[index];
  along_dm = std::clamp(along_dm, 0, link.length_dm);
  return {index,
          {link.junctions[0], link.junctions[1]},
          {along_dm, link.length_dm - along_dm},
          off_link_dm,
          link.has(WalkLink::kPrivate)};
}

void WalkingNetwork::append_shape(Index link, int from_dm, int to_dm, Vector<Point>& line) const {
  const double low_m = 0.1 * std::min(from_dm, to_dm), high_m = 0.1 * std::max(from_dm, to_dm);
  const auto whole = shape(link);
  const size_t first = line.size();
  double start_m = 0;
  for (size_t i = 0; i + 1 < whole.size() && start_m <= high_m; ++i) {
    const Point start = whole[i].point(), step = whole[i + 1].point() - start;
    const double step_m = length(step);
    if (step_m > 0 && start_m + step_m >= low_m) {
      if (line.size() == first) line.push_back(start + step * ((low_m - start_m) / step_m));
      line.push_back(start + step * std::min((high_m - start_m) / step_m, 1.0));
    }
    start_m += step_m;
  }
  if (to_dm < from_dm) std::reverse(line.begin() + first, line.end());
}

}  // namespace shunlu
