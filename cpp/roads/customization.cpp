#include "roads/customization.h"

#include <stdexcept>

#include "roads/cell_matrix.h"
#include "roads/snapping.h"

namespace shunlu {
namespace {

class Customizer {
 public:
  // Sets `clique`, and gives the shortcuts.
  CellShortcuts customize(const Map& map, Index cell, const CellMatrix::Cliques& of_children,
                          Vector<Cost>& clique) {
    CellMatrix& matrix = by_side_[kOut];
    matrix.assemble(map, cell, of_children);
    for (size_t rank = 0; rank < matrix.own_count(); ++rank)
      matrix.pass_through(rank, rank + 1, rank + 1);
    clique = matrix.clique();

    matrix.transpose_into(by_side_[kIn]);
    for (Vector<Shortcut>& kept : kept_) kept.clear();
    for (size_t rank = matrix.own_count(); rank-- > 0;)
      for (const Side side : kSides) prune(static_cast<Rank>(rank), side);
    // A sweep then writes to another vertex with each shortcut, so the processor overlaps them.
    for (Vector<Shortcut>& kept : kept_)
      std::sort(kept.begin(), kept.end(), [](const Shortcut& a, const Shortcut& b) {
        return std::pair(a.higher, a.lower) > std::pair(b.higher, b.lower);
      });
    return kept_;
  }

 private:
  // Perfect customization. It keeps the vertex's shortcuts that no path through a higher vertex of
  // the cell matches, and leaves the true costs within the cell for the vertices below.
  void prune(Rank rank, Side side) {
    CellMatrix& matrix = by_side_[side];
    Cost* const row = matrix[rank];
    const size_t first = rank + 1, end = matrix.column_count();
    candidates_.clear();
    for (size_t higher = first; higher < end; ++higher)
      if (row[higher].reachable()) candidates_.emplace_back(row[higher], higher);
    std::fill(row + rank, row + end, Cost::unreachable());

    // A path that matches a shortcut begins with a cheaper one.
    std::sort(candidates_.begin(), candidates_.end());
    for (const auto& [cost, higher] : candidates_) {
      if (row[higher] <= cost) continue;
      kept_[side].emplace_back(rank, higher, cost);
      row[higher] = cost;
      if (higher < matrix.own_count())
        relax_row(row + first, cost, matrix[higher] + first, end - first);
    }
    for (size_t higher = first; higher < matrix.own_count(); ++higher)
      by_side_[other_side(side)][higher][rank] = row[higher];
  }

  CellMatrix by_side_[2];  // the one is the other's transpose
  Vector<std::pair<Cost, Rank>> candidates_;
  CellShortcuts kept_;
};

// Customizes the cells that are due, children first, and calls `on(cell, shortcuts)`. It gives
// their cliques.
template <class Visitor>
Vector<Vector<Cost>> customize(const Map& map, const Vector<bool>& is_due, Visitor&& on) {
  Customizer customizer;
  Vector<Vector<Cost>> cliques(map.cells.size());
  for (auto cell = static_cast<Index>(map.cells.size()); cell-- > 0;) {
    if (!is_due[cell]) continue;
    CellMatrix::Cliques of_children;
    for (size_t i = 0; i < 2 && !map.is_leaf(cell); ++i) {
      const Index child = map.children(cell)[i];
      of_children[i] = is_due[child] ? span_of(cliques[child]) : map.cliques[child];
    }
    on(cell, customizer.customize(map, cell, of_children, cliques[cell]));
  }
  return cliques;
}

Map customized(const Map& own, WeightChanges changes, bool is_tagged) {
  Map map;
  static_cast<MapArrays<Span>&>(map) = own;
  map.own = &own;
  map.is_tagged = is_tagged;
  map.changes = std::move(changes);
  map.top_speed_mps = own.top_speed_mps;
  map.is_main = own.is_main;
  map.walking = own.walking;
  auto& [segments, closed_turns] = map.changes;
  std::sort(segments.begin(), segments.end(),
            [](const SegmentChange& a, const SegmentChange& b) { return a.segment < b.segment; });
  std::sort(closed_turns.begin(), closed_turns.end());

  Vector<bool> is_due(map.cells.size());
  // A segment's arcs are turns at its end, so they lie in that junction's cells.
  const auto mark = [&](Index segment) {
    if (segment >= map.segments.size()) throw std::invalid_argument("a change names no segment");
    for (Index cell = map.leaves[map.end_junction(segment)]; cell != kNone && !is_due[cell];
         cell = map.cells[cell].parent)
      is_due[cell] = true;
  };
  for (const SegmentChange& change : segments) {
    mark(change.segment);
    // A cost is rounded to a millisecond, for which `farthest_drive_m` has a margin.
    const double whole_m = length_m(map, link_of(change.segment));
    map.top_speed_mps = std::max(map.top_speed_mps, whole_m / (change.cost.duration_s() + 0.0005));
  }
  for (const auto& turn : closed_turns) mark(turn[0]);

  map.changed_shortcuts.resize(map.cells.size());
  customize(map, is_due, [&](Index cell, CellShortcuts found) {
    map.changed_shortcuts[cell] = std::make_unique<CellShortcuts>(std::move(found));
  });
  return map;
}

}  // namespace

void add_own_weights(BuiltMap& map) {
  Vector<Vector<Shortcut>> shortcuts(2 * map.cells.size());
  const auto keep = [&](Index cell, CellShortcuts found) {
    for (const Side side : kSides) shortcuts[2 * cell + side] = std::move(found[side]);
  };
  map.cliques = flatten(customize(Map(map), Vector<bool>(map.cells.size(), true), keep));
  map.shortcuts = flatten(std::move(shortcuts));
}

SegmentChange segment_change(const Map& own, Index segment, Measurement measured) {
  if (segment >= own.segments.size()) throw std::invalid_argument("a change names no segment");
  const Cost before = own.segments[segment].cost;
  const double duration_s =
      std::max((1 - measured.share) * before.duration_s() + measured.duration_s, kMinSegmentS);
  // More than a day on one segment is as good as closed, and could overflow a sum.
  if (!(duration_s <= 86'400)) return {Cost::unreachable(), segment, 1};
  const double turn_scale = measured.share * measured.turn_scale;
  return {Cost::of(duration_s, before.distance_m()), segment,
          static_cast<float>(1 - measured.share + turn_scale),
          static_cast<int32_t>(std::lround(1000 * measured.duration_s)),
          static_cast<float>(turn_scale)};
}

Map with_changes(const Map& own, WeightChanges changes, double live_factor) {
  Map map = customized(own, std::move(changes), false);
  if (live_factor == 0) return map;
  WeightChanges tagged = map.changes;
  for (SegmentChange& change : tagged.segments) change.cost += Cost::of_dm(change.measured_ms);
  map.tagged = std::make_unique<Map>(customized(own, std::move(tagged), true));
  map.live_factor = live_factor;
  return map;
}

}  // namespace shunlu
