#include "roads/check.h"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "roads/cell_tree.h"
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
           segment.drivable <= 1 && segment.may_stop <= 1;
  });
  const auto is_segment = [&](Index segment) { return segment < count; };
  require_each(map.exits.items, "exits", is_segment);
  require(map.segment_of.size() >= count, "segment_of");
  require_each(map.segment_of, "segment_of", is_segment);
  require_lists(map.copies, count, "copy_starts");
  require_each(map.copies.items, "copies", [&](Index v) { return v < map.segment_of.size(); });
}

void check_turns(const Map& map) {
  const size_t count = map.segment_of.size();
  require_lists(map.turns, count, "turn_starts");
  require_each(map.turns.items, "turns", [&](Turn turn) { return turn.vertex < count; });
}

// The cells must be a binary tree in preorder.
void check_tree(const Map& map) {
  const size_t count = map.cells.size();
  require(count > 0 && map.cells[0].parent == kNone && map.cells[0].end == count, "cells");
  require(map.cell_boxes.size() == count, "cell_boxes");
  for (Index index = 0; index < count; ++index) {
    const Cell& cell = map.cells[index];
    require(index < cell.end && cell.end <= count && cell.district <= index, "cells");
    if (map.is_leaf(index)) continue;
    const auto [first, second] = map.children(index);
    require(first < second && second < cell.end && map.cells[second].end == cell.end &&
                map.cells[first].parent == index && map.cells[second].parent == index,
            "cells");
  }
}

void check_ranks(const Map& map) {
  require_each(map.cell_vertices, "cell_vertices",
               [&](Index vertex) { return vertex < map.segment_of.size(); });
  require_lists(map.shortcuts, 2 * map.cells.size(), "shortcut_starts");
  require_lists(map.cliques, map.cells.size(), "clique_starts");
  require_each(map.cliques.items, "cliques",
               [](Cost cost) { return Cost() <= cost && cost <= Cost::unreachable(); });
  for (Index index = 0; index < map.cells.size(); ++index) {
    const Cell& cell = map.cells[index];
    const size_t own = cell.own_count, exits = cell.boundary_count[kOut],
                 entries = cell.boundary_count[kIn];
    require(own + std::max(exits, entries) <= kMaxRanks && (index > 0 || exits + entries == 0) &&
                cell.first_vertex + own + exits + entries <= map.cell_vertices.size() &&
                cell.first_boundary + exits + entries <= map.ranks_in_parent.size(),
            "cells");
    require(map.cliques[index].size() == exits * entries, "clique_starts");
    for (const Side side : kSides) {
      require_each(map.boundary_in_parent(index, side), "ranks_in_parent",
                   [&](Rank rank) { return rank < map.cells[cell.parent].rank_count(side); });
      require_each(map.shortcuts[2 * index + side], "shortcuts", [&](const Shortcut& arc) {
        return arc.lower < arc.higher && arc.higher < cell.rank_count(side) && is_drive(arc.cost());
      });
    }
  }
}

void check_locations(const Map& map) {
  const size_t cell_count = map.cells.size();
  require(map.locations.size() == map.segment_of.size(), "locations");
  require_each(map.locations, "locations", [&](Location at) {
    return at.cell == kNone || (at.cell < cell_count && at.rank < map.cells[at.cell].own_count);
  });
  require(map.leaves.size() == map.exits.size(), "leaves");
  require_each(map.leaves, "leaves",
               [&](Index cell) { return cell == kNone || cell < cell_count; });
  // A place takes its cell from these.
  for (Index segment = 0; segment < map.segments.size(); ++segment) {
    require(map.segment_of[segment] == segment, "segment_of");
    if (!map.segments[segment].drivable) continue;
    const Index cell = map.locations[segment].cell;
    const bool is_two_way = map.segments[opposite(segment)].drivable;
    require(cell != kNone && (!is_two_way || map.locations[opposite(segment)].cell == cell),
            "locations");
    require(map.leaves[map.start_junction(segment)] != kNone &&
                map.leaves[map.end_junction(segment)] != kNone,
            "leaves");
  }
  for (Index junction = 0; junction < map.exits.size(); ++junction)
    require_each(map.exits[junction], "exits",
                 [&](Index exit) { return map.segments[exit].start_junction == junction; });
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
  check_turns(map);
  check_tree(map);
  check_ranks(map);
  check_locations(map);
  check_snap_tree(map);
}

}  // namespace shunlu
