// Everything that routing reads, as flat arrays.
//
// A *vertex* is the start of a segment, and an arc is that segment plus a turn. Vertices below the
// number of segments are the segments themselves. The others are *copies*, for a car that has fewer
// choices because of where it came from: part-way through a restriction, or inside a private area.
#pragma once

#include <array>
#include <memory>

#include "arrays.h"
#include "roads/cell.h"
#include "roads/streets.h"

namespace shunlu {

class WalkingNetwork;

struct ShapePoint {
  Point point;
  double along_m;
};

// No loop of segments is free, so following the fastest turns always ends.
inline constexpr double kMinSegmentS = 0.001;

struct Segment {
  Cost cost;
  Index start_junction;
  uint16_t drivable;
  uint16_t may_stop;
};

struct Turn {
  Index vertex;
  uint32_t delay_ms;
};

// The straight line from a shape point to the next.
struct Piece {
  Index link;
  Index point;
};

template <template <class> class Array>
struct MapArrays {
  Lists<ShapePoint, Array> shapes;  // by link
  Array<Segment> segments;
  Lists<Index, Array> exits;   // by junction: the segments that start there
  Lists<Index, Array> copies;  // by segment
  Array<Index> segment_of;     // by vertex, as are the next two
  Lists<Turn, Array> turns;
  Array<Location> locations;
  Array<Index> leaves;  // by junction
  Array<Cell> cells;
  Array<Box> cell_boxes;  // each holds the junctions and links of a cell and its descendants
  Array<Index> cell_vertices;
  Array<Rank> ranks_in_parent;
  // The map's own weights.
  Lists<Shortcut, Array> shortcuts;  // by 2 * cell + side, from the highest rank down
  Lists<Cost, Array> cliques;        // by cell: the paths within it, from each entry to each exit
  // The snapping tree.
  Array<Piece> pieces;
  Array<Box> boxes;

  // Calls `on(name, array of each map...)`.
  template <class Visitor, class... Maps>
  static void visit(Visitor&& on, Maps&... maps) {
    on("shape_starts", maps.shapes.starts...);
    on("shapes", maps.shapes.items...);
    on("segments", maps.segments...);
    on("exit_starts", maps.exits.starts...);
    on("exits", maps.exits.items...);
    on("copy_starts", maps.copies.starts...);
    on("copies", maps.copies.items...);
    on("segment_of", maps.segment_of...);
    on("turn_starts", maps.turns.starts...);
    on("turns", maps.turns.items...);
    on("locations", maps.locations...);
    on("leaves", maps.leaves...);
    on("cells", maps.cells...);
    on("cell_boxes", maps.cell_boxes...);
    on("cell_vertices", maps.cell_vertices...);
    on("ranks_in_parent", maps.ranks_in_parent...);
    on("shortcut_starts", maps.shortcuts.starts...);
    on("shortcuts", maps.shortcuts.items...);
    on("clique_starts", maps.cliques.starts...);
    on("cliques", maps.cliques.items...);
    on("pieces", maps.pieces...);
    on("boxes", maps.boxes...);
  }

  Index start_junction(Index vertex) const { return segments[segment_of[vertex]].start_junction; }
  Index end_junction(Index vertex) const {
    return segments[opposite(segment_of[vertex])].start_junction;
  }

  bool is_leaf(Index cell) const { return cells[cell].end == cell + 1; }
  bool contains(Index cell, Index inner) const { return cell <= inner && inner < cells[cell].end; }
  std::array<Index, 2> children(Index cell) const { return {cell + 1, cells[cell + 1].end}; }

  Span<Index> own_vertices(Index cell) const {
    return {cell_vertices.data() + cells[cell].first_vertex, cells[cell].own_count};
  }
  Span<Index> boundary(Index cell, Side side) const {
    const auto& count = cells[cell].boundary_count;
    return {own_vertices(cell).end() + side * count[kOut], count[side]};
  }
  Span<Rank> boundary_in_parent(Index cell, Side side) const {
    const auto& count = cells[cell].boundary_count;
    return {ranks_in_parent.data() + cells[cell].first_boundary + side * count[kOut], count[side]};
  }
};

using BuiltMap = MapArrays<Vector>;

// A segment whose weights are not the map's own.
struct SegmentChange {
  Cost cost;  // unreachable closes it
  Index segment;
  float turn_scale;  // multiplies the delays of the turns out of it
  // The parts of the cost's duration, and of `turn_scale`, that live speeds have set.
  int32_t measured_ms = 0;
  float measured_turn_scale = 0;
};

// How a set of weights differs from the map's own. Both lists are sorted.
struct WeightChanges {
  Vector<SegmentChange> segments;
  Vector<std::array<Index, 2>> closed_turns;  // from one segment to the next
};

using CellShortcuts = std::array<Vector<Shortcut>, 2>;  // by side

// The arrays with one set of weights. Maps with other weights share the arrays, and the shortcuts
// of every cell in which nothing has changed.
struct Map : MapArrays<Span> {
  Map() = default;
  Map(Map&&) = default;
  Map(const Map&) = delete;
  explicit Map(const BuiltMap& built) {
    visit([](const char*, auto& to, const auto& from) { to = {from.data(), from.size()}; }, *this,
          built);
  }

  double top_speed_mps = 0;
  Span<bool> is_main;                       // by link: no car turns round at a stop on it
  const WalkingNetwork* walking = nullptr;  // null if the folder has none
  const Map* own = nullptr;                 // the map on its own weights, unless this is it
  WeightChanges changes;
  // The hour's factor by which live speeds were divided, or 0 if no other factor can apply.
  double live_factor = 0;
  // With that factor: the same weights, with measured milliseconds added to the decimetres. The
  // same query on both then tells how much of a route is measured, and costs stay 64 bits.
  std::unique_ptr<const Map> tagged;
  bool is_tagged = false;
  // By cell, and null where the map's own apply. It is empty if they do everywhere.
  Vector<std::unique_ptr<const CellShortcuts>> changed_shortcuts;

  Span<Shortcut> shortcuts_of(Index cell, Side side) const {
    if (changed_shortcuts.empty() || !changed_shortcuts[cell]) return shortcuts[2 * cell + side];
    const Vector<Shortcut>& changed = (*changed_shortcuts[cell])[side];
    return {changed.data(), changed.size()};
  }

  // Null if the segment has the map's own weights.
  const SegmentChange* change_of(Index segment) const {
    const auto found =
        std::partition_point(changes.segments.begin(), changes.segments.end(),
                             [&](const SegmentChange& each) { return each.segment < segment; });
    return found != changes.segments.end() && found->segment == segment ? &*found : nullptr;
  }

  Cost cost_of(Index segment) const {
    const SegmentChange* const change = change_of(segment);
    return change ? change->cost : segments[segment].cost;
  }

  bool is_open(Index segment) const {
    return segments[segment].drivable && cost_of(segment).reachable();
  }

  // Calls `on(next vertex, cost)` for each open arc.
  template <class Visitor>
  void for_each_arc(Index vertex, Visitor&& on) const {
    const Index segment = segment_of[vertex];
    const SegmentChange* const found = change_of(segment);
    const SegmentChange change = found ? *found : SegmentChange{segments[segment].cost, segment, 1};
    if (!change.cost.reachable()) return;
    const auto& closed = changes.closed_turns;
    for (const Turn turn : turns[vertex]) {
      if (!closed.empty() && std::binary_search(closed.begin(), closed.end(),
                                                std::array{segment, segment_of[turn.vertex]}))
        continue;
      const auto scaled_ms = [&](double scale) { return int64_t(scale * turn.delay_ms + 0.5); };
      const Cost tag = is_tagged ? Cost::of_dm(scaled_ms(change.measured_turn_scale)) : Cost();
      on(turn.vertex, change.cost + Cost::of_ms(scaled_ms(change.turn_scale)) + tag);
    }
  }
};

}  // namespace shunlu
