#include "roads/check.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "roads/snapping.h"

namespace shunlu {
namespace {

// Once round the Earth.
constexpr double kMaxLinkM = 4e7;

void require(bool holds, const char* name) {
  if (!holds) throw std::invalid_argument(std::string("map.") + name + " does not fit the others");
}

template <class T, class Test>
void require_each(Span<T> items, const char* name, Test&& test) {
  require(std::all_of(items.begin(), items.end(), test), name);
}

template <class T>
void require_lists(const Lists<T, Span>& lists, size_t count, const char* name) {
  const auto starts = lists.starts;
  require(starts.size() > 0 && lists.size() == count && starts[0] == 0 &&
              starts[count] == lists.items.size() && std::is_sorted(starts.begin(), starts.end()),
          name);
}

// Sums of such costs cannot overflow.
bool is_drive(Cost cost) { return Cost() <= cost && cost.reachable(); }

void check_shapes(const Map& map) {
  require_lists(map.shapes, map.segments.size() / 2, "shape_starts");
  for (size_t link = 0; link < map.shapes.size(); ++link) {
    const auto shape = map.shapes[link];
    require(shape.size() >= 2, "shape_starts");
    double before_m = 0;
    for (const ShapePoint& at : shape) {
      const bool is_on_earth = std::abs(length(at.point) / kEquatorRadiusM - 1) < 0.01;
      require(is_on_earth && before_m <= at.along_m && at.along_m < kMaxLinkM, "shapes");
      before_m = at.along_m;
    }
  }
}

void check_segments(const Map& map) {
  const size_t count = map.segments.size();
  require_lists(map.exits, map.exits.size(), "exit_starts");
  require_each(map.segments, "segments", [&](const Segment& segment) {
    return is_drive(segment.cost) && segment.start_junction < map.exits.size() &&
           segment.drivable <= 1;
  });
  const auto is_segment = [&](Index segment) { return segment < count; };
  require_each(map.exits.items, "exits", is_segment);
  require(map.segment_of.size() >= count, "segment_of");
  require_each(map.segment_of, "segment_of", is_segment);
  require_lists(map.copies, count, "copy_starts");
  require_each(map.copies.items, "copies", [&](Index v) { return v < map.segment_of.size(); });
}

void check_arcs(const Map& map) {
  const size_t count = map.segment_of.size();
  const auto is_arc = [&](const Arc& arc) { return arc.vertex < count && is_drive(arc.cost()); };
  const auto is_sweep_arc = [&](const SweepArc& arc) {
    return arc.lower < count && arc.higher < count && is_drive(arc.cost);
  };
  require_lists(map.turns, count, "turn_starts");
  require_each(map.turns.items, "turns", is_arc);
  require_lists(map.hubs_out, count, "hub_out_starts");
  require_each(map.hubs_out.items, "hubs_out", is_arc);
  require_lists(map.hubs_in, count, "hub_in_starts");
  require_each(map.hubs_in.items, "hubs_in", is_arc);
  require_each(map.sweep_out, "sweep_out", is_sweep_arc);
  require_each(map.sweep_in, "sweep_in", is_sweep_arc);
}

void check_snap_tree(const Map& map) {
  const auto points = map.shapes.items;
  require_each(map.pieces, "pieces", [&](Piece piece) {
    if (piece.link >= map.shapes.size() || piece.point < map.shapes.starts[piece.link] ||
        piece.point >= map.shapes.starts[piece.link + 1] - 1)
      return false;
    // Snapping divides by the piece's length, and by the link's.
    const ShapePoint &a = points[piece.point], &b = points[piece.point + 1];
    return a.along_m < b.along_m && length(b.point - a.point) > 0;
  });
  require(map.boxes.size() == snap_tree_size(map.pieces.size()), "boxes");
}

}  // namespace

void check_map(const Map& map) {
  require(map.segments.size() > 0 && map.segments.size() % 2 == 0, "segments");
  check_shapes(map);
  check_segments(map);
  check_arcs(map);
  check_snap_tree(map);
}

}  // namespace shunlu
