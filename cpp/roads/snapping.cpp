#include "roads/snapping.h"

#include <algorithm>

#include "roads/route.h"
#include "roads/stop_directions.h"

namespace shunlu {
namespace {

constexpr size_t kPiecesPerLeaf = 8;
// A place this near a junction stands on it, and may use any of its drivable roads.
constexpr double kOnJunctionM = 0.25;
constexpr double kClearOfJunctionM = 2 * kOnJunctionM;
constexpr size_t kUsualLinksNearby = 12;

// The tree is implicit: node n holds a range of the pieces, and 2n and 2n + 1 hold its halves.
struct Node {
  size_t id, first, last;

  bool is_leaf() const { return last - first <= kPiecesPerLeaf; }
  size_t middle() const { return (first + last) / 2; }
  Node left() const { return {2 * id, first, middle()}; }
  Node right() const { return {2 * id + 1, middle(), last}; }
};

void split(BuiltMap& map, Node node) {
  const auto& points = map.shapes.items;
  const auto pieces = map.pieces.begin();
  Box box = Box::empty();
  for (size_t i = node.first; i < node.last; ++i)
    for (const Index end : {pieces[i].point, pieces[i].point + 1}) box.add(points[end].point);
  if (map.boxes.size() <= node.id) map.boxes.resize(node.id + 1);
  map.boxes[node.id] = box;
  if (node.is_leaf()) return;

  const int widest = std::max(
      {0, 1, 2}, [&](int a, int b) { return box.high[a] - box.low[a] < box.high[b] - box.low[b]; });
  std::nth_element(pieces + node.first, pieces + node.middle(), pieces + node.last,
                   [&](Piece a, Piece b) {
                     return points[a.point].point[widest] < points[b.point].point[widest];
                   });
  split(map, node.left());
  split(map, node.right());
}

Projection project(const Map& map, Piece piece, Point place) {
  const ShapePoint &a = map.shapes.items[piece.point], &b = map.shapes.items[piece.point + 1];
  const Point line = b.point - a.point;
  const double share = std::clamp(dot(place - a.point, line) / dot(line, line), 0.0, 1.0);
  const Point nearest = a.point + line * share;
  return {piece.link, a.along_m + share * (b.along_m - a.along_m), nearest, line,
          dot(place - nearest, place - nearest)};
}

// Calls `on(projection)` for each piece that is nearer than `within_m2`, which `on` may lower.
template <class Visitor>
void descend(const Map& map, Node node, Point place, const double& within_m2, Visitor&& on) {
  if (node.is_leaf()) {
    for (size_t i = node.first; i < node.last; ++i)
      if (const Projection found = project(map, map.pieces[i], place);
          found.distance_m2 < within_m2)
        on(found);
    return;
  }
  std::pair near{map.boxes[node.left().id].gap_m2(place), node.left()};
  std::pair far{map.boxes[node.right().id].gap_m2(place), node.right()};
  if (far.first < near.first) std::swap(near, far);
  if (near.first <= within_m2) descend(map, near.second, place, within_m2, on);
  if (far.first <= within_m2) descend(map, far.second, place, within_m2, on);
}

// A stop is sent to callers, and snapped again when it comes back. On whole decimetres it is then
// the very same point, and not a hair behind it, which on a one-way road would cost a lap.
Projection on_whole_decimetre(const Map& map, Projection at) {
  const auto shape = map.shapes[at.link];
  at.along_m = std::min(std::round(10 * at.along_m) / 10, length_m(map, at.link));
  const ShapePoint* const after =
      std::partition_point(shape.begin() + 1, shape.end() - 1,
                           [&](const ShapePoint& each) { return each.along_m < at.along_m; });
  const double piece_m = after->along_m - after[-1].along_m;
  const double share = piece_m > 0 ? (at.along_m - after[-1].along_m) / piece_m : 0;
  at.point = after[-1].point + (after->point - after[-1].point) * share;
  return at;
}

// This is false for the two sides of a hairpin or a loop.
bool is_same_stretch(const Projection& a, const Projection& b) {
  return a.link == b.link && std::abs(a.along_m - b.along_m) <= 2 * length(a.point - b.point) + 1;
}

Node root(const Map& map) { return {1, 0, map.pieces.size()}; }

bool may_face(const Map& map, const Projection& at, Index direction, std::optional<Point> heading) {
  const Point way = direction == 0 ? at.line : at.line * -1;
  return map.is_open(2 * at.link + direction) &&
         (!heading || dot(*heading, way) >= kMinHeadingCosine * length(way));
}

// This is false where, say, a public road can be reached only through a private one.
bool can_reach_and_leave(const Map& map, Index junction) {
  bool reaches = false, leaves = false;
  for (const Index exit : map.exits[junction]) {
    reaches |= map.is_open(opposite(exit));
    leaves |= map.is_open(exit);
  }
  return reaches && leaves;
}

void measure_offsets(const Map& map, SnappedPoint& snapped) {
  const auto shape = map.shapes[snapped.link];
  const ShapePoint &first = shape[0], &last = shape[shape.size() - 1];
  if (const double rest_m = last.along_m - snapped.along_m;
      std::min(snapped.along_m, rest_m) < kOnJunctionM) {
    const bool at_end = snapped.is_at_link_end = rest_m < snapped.along_m;
    snapped.is_on_junction =
        can_reach_and_leave(map, map.start_junction(2 * snapped.link + at_end));
    snapped.along_m = (at_end ? last : first).along_m;
    snapped.point = (at_end ? last : first).point;
  }
  for (const Index direction : {0, 1}) {
    const Cost whole = map.cost_of(2 * snapped.link + direction);
    const double share = std::abs(direction - snapped.along_m / last.along_m);
    snapped.offset[direction] =
        whole.reachable() ? Cost::of(share * whole.duration_s(), share * whole.distance_m())
                          : Cost();
  }
}

void locate_in_cells(const Map& map, SnappedPoint& snapped) {
  const Index forward = 2 * snapped.link;
  const bool is_plain = !snapped.is_on_junction && map.copies[forward].size() == 0 &&
                        map.copies[forward + 1].size() == 0;
  for (const Index direction : {0, 1}) {
    const Location at =
        map.locations[forward + (snapped.faces[direction] ? direction : !direction)];
    snapped.cell = at.cell;
    snapped.ranks[direction] = is_plain ? static_cast<Rank>(at.rank) : kNoRank;
  }
  if (snapped.is_on_junction) snapped.cell = map.leaves[snapped.junction(map)];
}

// The nearest point within the radius that passes the test.
template <class Test>
std::optional<Projection> nearest(const Map& map, Point place, double radius_m, Test&& passes) {
  std::optional<Projection> best;
  double best_m2 = radius_m * radius_m;
  descend(map, root(map), place, best_m2, [&](const Projection& found) {
    if (!passes(found)) return;
    best = found;
    best_m2 = found.distance_m2;
  });
  return best;
}

// A closure leaves the one-way roads into it with no way out, and those out of it with no way in.
bool lies_on_a_loop(const Map& map, SnappedPoint point) {
  point.is_on_junction = false;
  SnappedPoint just_ahead = point;
  for (Cost& offset : just_ahead.offset) offset += Cost::of_ms(1);
  return route_cost(map, just_ahead, point).reachable();
}

std::optional<Projection> nearest_open(const Map& map, Point place, std::optional<Point> heading,
                                       double radius_m, bool must_stop) {
  const auto suits = [&](Index link) { return !must_stop || map.segments[2 * link].may_stop; };
  const auto is_open = [&](const Projection& at) {
    return suits(at.link) && (may_face(map, at, 0, heading) || may_face(map, at, 1, heading));
  };
  const auto is_closed = [&](const Projection& at) {
    return suits(at.link) && !map.is_open(2 * at.link) && !map.is_open(2 * at.link + 1);
  };
  const auto found = nearest(map, place, radius_m, is_open);
  if (!found || map.changes.segments.empty() ||
      !nearest(map, place, std::sqrt(found->distance_m2), is_closed))
    return found;
  const auto on_loop = nearest(map, place, radius_m, [&](const Projection& at) {
    return is_open(at) && lies_on_a_loop(map, point_at(map, at, heading));
  });
  return on_loop ? on_loop : found;
}

// The roads of a junction are all equally near. Taking the one that runs nearest to the heading
// puts a stop that is sent back on the same road, and not on the far side of a turn.
Projection best_arm(const Map& map, const SnappedPoint& junction, Point heading, Projection best) {
  // Straight on, the road by which the car arrives wins.
  constexpr double kArrivalCredit = 1 * kRadiansPerDegree;
  double least = INFINITY;
  descend(map, root(map), junction.point, 1e-6, [&](const Projection& at) {
    // Any road on which a car may stop goes first.
    const double penalty = map.segments[2 * at.link].may_stop ? 0 : 180 * kRadiansPerDegree;
    for (const Index direction : {0, 1}) {
      if (!may_face(map, at, direction, heading)) continue;
      const double cosine = std::abs(dot(heading, at.line)) / length(at.line);
      const bool arrives = (direction == 0) == (2 * at.along_m > length_m(map, at.link));
      const double angle =
          penalty + std::acos(std::min(cosine, 1.0)) - (arrives ? kArrivalCredit : 0);
      if (angle < least)
        least = angle, best = {at.link, at.along_m, at.point, at.line, best.distance_m2};
    }
  });
  return best;
}

}  // namespace

void add_snap_tree(BuiltMap& map) {
  for (Index link = 0; link < map.shapes.size(); ++link) {
    if (!map.segments[2 * link].drivable && !map.segments[2 * link + 1].drivable) continue;
    for (auto i = map.shapes.starts[link]; i + 1 < map.shapes.starts[link + 1]; ++i)
      if (map.shapes.items[i].along_m < map.shapes.items[i + 1].along_m)
        map.pieces.push_back({link, static_cast<Index>(i)});
  }
  split(map, {1, 0, map.pieces.size()});
}

size_t snap_tree_size(size_t piece_count) {
  // A right half is never the smaller, so the last node lies that way.
  Node node{1, 0, piece_count};
  while (!node.is_leaf()) node = node.right();
  return node.id + 1;
}

std::optional<SnappedPoint> snap(const Map& map, const SnapQuery& query, double radius_m) {
  std::optional<Point> heading;
  if (!std::isnan(query.heading_deg)) heading = direction_at(query.place, query.heading_deg);
  const Point place = to_space(query.place);
  std::optional<Projection> found;
  if (query.to == SnapTo::kMeetingPoint) {
    found = nearest_open(map, place, heading, kSameStopM, false);
    if (!found) heading.reset();
  }
  if (!found) found = nearest_open(map, place, heading, radius_m, query.to != SnapTo::kAnyRoad);
  if (!found && query.to != SnapTo::kAnyRoad && query.to != SnapTo::kStop)
    found = nearest_open(map, place, heading, radius_m, false);
  if (!found) return std::nullopt;
  if (query.to != SnapTo::kAnyRoad) found = on_whole_decimetre(map, *found);
  SnappedPoint snapped = point_at(map, *found, heading);
  if (heading && snapped.is_on_junction && query.to != SnapTo::kAnyRoad)
    snapped = point_at(map, best_arm(map, snapped, *heading, *found), heading);
  snapped.query = query;
  if (!heading) snapped.query.heading_deg = NAN;
  return snapped;
}

bool has_changed(const Map& map, const EdgePosition& position) {
  const auto is_changed = [&](Index segment) {
    return map.change_of(segment) || map.change_of(opposite(segment));
  };
  if (!position.is_on_junction) return is_changed(2 * position.link);
  const auto exits = map.exits[position.junction(map)];
  return std::any_of(exits.begin(), exits.end(), is_changed);
}

std::optional<SnappedPoint> reweighted(const Map& map, const SnappedPoint& point, double radius_m) {
  // A stop's direction depends on more roads than the one that it has come to lie on.
  const bool was_directed = point.has_heading && std::isnan(point.query.heading_deg);
  if (!was_directed && !has_changed(map, point)) return point;
  const auto moved = snap(map, point.query, radius_m);
  return moved ? std::optional(facing(map, *moved, point.fixed)) : std::nullopt;
}

double length_m(const Map& map, Index link) { return map.shapes[link].end()[-1].along_m; }

SnappedPoint point_on(const Map& map, Index link, double along_m) {
  return point_at(map, on_whole_decimetre(map, {link, along_m, {}, {}, 0}), std::nullopt);
}

SnappedPoint directed(const Map& map, SnappedPoint point, Index direction) {
  static_cast<EdgePosition&>(point) = point.facing(direction);
  locate_in_cells(map, point);
  return point;
}

Vector<Projection> project_nearby(const Map& map, Point place, double radius_m) {
  Vector<Projection> nearby;
  nearby.reserve(kUsualLinksNearby);
  descend(map, root(map), place, radius_m * radius_m, [&](const Projection& found) {
    if (length_m(map, found.link) < 2 * kClearOfJunctionM) return;
    const auto known = std::find_if(nearby.rbegin(), nearby.rend(), [&](const Projection& each) {
      return is_same_stretch(each, found);
    });
    if (known == nearby.rend()) {
      nearby.push_back(found);
    } else if (found.distance_m2 < known->distance_m2) {
      *known = found;
    }
  });
  return nearby;
}

bool runs_along(const Map& map, const Projection& projection, Point heading) {
  return may_face(map, projection, 0, heading) || may_face(map, projection, 1, heading);
}

SnappedPoint point_at(const Map& map, const Projection& projection, std::optional<Point> heading) {
  SnappedPoint snapped{};
  snapped.link = projection.link;
  for (const Index direction : {0, 1})
    snapped.faces[direction] = may_face(map, projection, direction, heading);
  snapped.has_heading = heading.has_value();
  snapped.along_m = projection.along_m;
  snapped.off_road_m = std::sqrt(projection.distance_m2);
  snapped.point = projection.point;
  measure_offsets(map, snapped);
  locate_in_cells(map, snapped);
  return snapped;
}

Projection clear_of_junctions(const Map& map, Projection projection) {
  const double last_m = length_m(map, projection.link) - kClearOfJunctionM;
  const double along_m = std::clamp(projection.along_m, kClearOfJunctionM, last_m);
  const double share = (along_m - projection.along_m) / length(projection.line);
  projection.point = projection.point + projection.line * share;
  projection.along_m = along_m;
  return projection;
}

double heading_deg_at(const Map& map, const SnappedPoint& snapped) {
  const auto shape = map.shapes[snapped.link];
  size_t end = 1;
  while (end + 1 < shape.size() &&
         (shape[end].along_m < snapped.along_m || shape[end].along_m == 0))
    ++end;
  const Point line = shape[end].point - shape[end - 1].point;
  return heading_deg_of(to_lat_lng(snapped.point), snapped.faces[0] ? line : line * -1);
}

}  // namespace shunlu
