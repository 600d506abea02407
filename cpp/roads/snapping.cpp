#include "roads/snapping.h"

#include <algorithm>

namespace shunlu {
namespace {

constexpr size_t kPiecesPerLeaf = 8;
constexpr double kMinHeadingCosine = 0.5;
// Covers the rounding of a box's corners to float.
constexpr float kBoxMarginM = 1;
// A place this near a junction stands on it, and may use any of its drivable roads.
constexpr double kOnJunctionM = 0.25;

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
  Box box{{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
  for (size_t i = node.first; i < node.last; ++i) {
    for (const Index end : {pieces[i].point, pieces[i].point + 1}) {
      for (int axis = 0; axis < 3; ++axis) {
        const auto at = static_cast<float>(points[end].point[axis]);
        box.low[axis] = std::min(box.low[axis], at - kBoxMarginM);
        box.high[axis] = std::max(box.high[axis], at + kBoxMarginM);
      }
    }
  }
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

struct NearestSearch {
  const Map& map;
  Point place;
  std::optional<Point> heading;
  double best_m2;
  std::optional<Anchor> best = std::nullopt;

  double gap_m2(Node node) const {
    const Box& box = map.boxes[node.id];
    double sum = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const double gap = std::max({box.low[axis] - place[axis], place[axis] - box.high[axis], 0.0});
      sum += gap * gap;
    }
    return sum;
  }

  void descend(Node node) {
    if (node.is_leaf()) {
      for (size_t i = node.first; i < node.last; ++i) consider(map.pieces[i]);
      return;
    }
    std::pair near{gap_m2(node.left()), node.left()}, far{gap_m2(node.right()), node.right()};
    if (far.first < near.first) std::swap(near, far);
    if (near.first <= best_m2) descend(near.second);
    if (far.first <= best_m2) descend(far.second);
  }

  void consider(Piece piece) {
    const ShapePoint &a = map.shapes.items[piece.point], &b = map.shapes.items[piece.point + 1];
    const Point line = b.point - a.point;
    const double share = std::clamp(dot(place - a.point, line) / dot(line, line), 0.0, 1.0);
    const Point nearest = a.point + line * share;
    const double distance_m2 = dot(place - nearest, place - nearest);
    if (distance_m2 >= best_m2) return;

    Anchor anchor{};
    for (const Index direction : {0, 1}) {
      const Point way = direction == 0 ? line : line * -1;
      anchor.faces[direction] = map.segments[2 * piece.link + direction].drivable &&
                                (!heading || dot(*heading, way) >= kMinHeadingCosine * length(way));
    }
    if (!anchor.faces[0] && !anchor.faces[1]) return;
    anchor.link = piece.link;
    anchor.along_m = a.along_m + share * (b.along_m - a.along_m);
    anchor.point = nearest;
    best = anchor;
    best_m2 = distance_m2;
  }
};

// Not so where, say, a public road can be reached only through a private one.
bool can_reach_and_leave(const Map& map, Index junction) {
  bool reaches = false, leaves = false;
  for (const Index exit : map.exits[junction]) {
    reaches |= map.segments[opposite(exit)].drivable;
    leaves |= map.segments[exit].drivable;
  }
  return reaches && leaves;
}

void measure_offsets(const Map& map, Anchor& anchor) {
  const auto shape = map.shapes[anchor.link];
  const ShapePoint &first = shape[0], &last = shape[shape.size() - 1];
  anchor.junction = kNone;
  if (const double rest_m = last.along_m - anchor.along_m;
      std::min(anchor.along_m, rest_m) < kOnJunctionM) {
    const bool at_end = rest_m < anchor.along_m;
    const Index junction = map.segments[2 * anchor.link + at_end].start_junction;
    if (can_reach_and_leave(map, junction)) anchor.junction = junction;
    anchor.along_m = (at_end ? last : first).along_m;
    anchor.point = (at_end ? last : first).point;
  }
  anchor.is_plain = anchor.junction == kNone;
  for (const Index direction : {0, 1}) {
    const Index segment = 2 * anchor.link + direction;
    const Cost whole = map.segments[segment].cost;
    const double share = std::abs(direction - anchor.along_m / last.along_m);
    anchor.offset[direction] = Cost::of(share * whole.duration_s(), share * whole.distance_m());
    if (map.copies[segment].size() > 0) anchor.is_plain = false;
  }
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

std::optional<Anchor> snap(const Map& map, LatLng place, std::optional<double> heading_deg,
                           double radius_m) {
  NearestSearch search{map, to_space(place), std::nullopt, radius_m * radius_m};
  if (heading_deg) search.heading = direction_at(place, *heading_deg);
  search.descend({1, 0, map.pieces.size()});
  if (search.best) {
    search.best->has_heading = heading_deg.has_value();
    search.best->off_road_m = std::sqrt(search.best_m2);
    measure_offsets(map, *search.best);
  }
  return search.best;
}

}  // namespace shunlu
