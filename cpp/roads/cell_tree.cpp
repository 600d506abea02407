#include "roads/cell_tree.h"

#include <stdexcept>

#include "roads/partition.h"
#include "roads/vertex_order.h"

namespace shunlu {
namespace {

// That is about 12,000 segments. Smaller districts would leave a book's buckets nearly empty.
constexpr Index kMaxDistrictCells = 128;

using Boundaries = Vector<std::array<Vector<Index>, 2>>;  // by cell, then by side

Vector<bool> used_vertices(const BuiltMap& map) {
  Vector<bool> is_used(map.segment_of.size());
  for (Index vertex = 0; vertex < is_used.size(); ++vertex) {
    if (vertex < map.segments.size() && map.segments[vertex].drivable) is_used[vertex] = true;
    for (const Turn turn : map.turns[vertex]) is_used[vertex] = is_used[turn.vertex] = true;
  }
  return is_used;
}

// Cutting a link costs as many vertices as it has.
Partition partition_junctions(const BuiltMap& map, const Vector<bool>& is_used) {
  Vector<uint32_t> vertex_counts(map.shapes.size());
  for (Index vertex = 0; vertex < is_used.size(); ++vertex)
    vertex_counts[link_of(map.segment_of[vertex])] += is_used[vertex];
  Vector<Point> points(map.exits.size());
  Vector<Edge> edges;
  for (Index link = 0; link < vertex_counts.size(); ++link) {
    if (vertex_counts[link] == 0) continue;
    const Index start = map.start_junction(2 * link), end = map.end_junction(2 * link);
    points[start] = map.shapes[link][0].point;
    points[end] = map.shapes[link].end()[-1].point;
    edges.push_back({{start, end}, vertex_counts[link]});
  }
  return dissect(points, std::move(edges));
}

void add_tree(const Vector<Index>& parents, BuiltMap& map) {
  const auto count = static_cast<Index>(parents.size());
  for (Index cell = 0; cell < count; ++cell)
    map.cells.push_back({parents[cell], cell + 1, cell, 0, 0, 0, {0, 0}});
  for (Index cell = count; cell-- > 1;)
    map.cells[parents[cell]].end = std::max(map.cells[parents[cell]].end, map.cells[cell].end);
  for (Index cell = 1; cell < count; ++cell)
    if (const Cell& parent = map.cells[parents[cell]];
        parent.end - parents[cell] <= kMaxDistrictCells)
      map.cells[cell].district = parent.district;
}

// Lays out the cells' vertices, with each cell's own in the given order.
void assign_ranks(const Vector<Vector<Index>>& own, const Boundaries& boundaries, BuiltMap& map) {
  map.locations.assign(map.segment_of.size(), {kNone, 0});
  map.cell_vertices.clear();
  map.ranks_in_parent.clear();
  for (Index index = 0; index < map.cells.size(); ++index) {
    Cell& cell = map.cells[index];
    cell.first_vertex = static_cast<Index>(map.cell_vertices.size());
    cell.first_boundary = static_cast<Index>(map.ranks_in_parent.size());
    cell.own_count = 0;
    for (const Index vertex : own[index]) {
      map.locations[vertex] = {index, cell.own_count++};
      map.cell_vertices.push_back(vertex);
    }
    for (const Side side : kSides) {
      cell.boundary_count[side] = static_cast<uint32_t>(boundaries[index][side].size());
      for (const Index vertex : boundaries[index][side]) {
        const Vector<Index>& outer = boundaries[cell.parent][side];
        const size_t rank = map.locations[vertex].cell == cell.parent
                                ? map.locations[vertex].rank
                                : std::lower_bound(outer.begin(), outer.end(), vertex) -
                                      outer.begin() + map.cells[cell.parent].own_count;
        map.ranks_in_parent.push_back(static_cast<Rank>(rank));
        map.cell_vertices.push_back(vertex);
      }
    }
    if (cell.rank_count() > kMaxRanks)
      throw std::invalid_argument("too many roads cross one line for it to be a road network");
  }
}

void add_boxes(BuiltMap& map) {
  map.cell_boxes.assign(map.cells.size(), Box::empty());
  for (Index segment = 0; segment < map.segments.size(); ++segment) {
    if (!map.segments[segment].drivable) continue;
    const auto shape = map.shapes[link_of(segment)];
    for (const ShapePoint& at : shape) map.cell_boxes[map.locations[segment].cell].add(at.point);
    const Index forward = 2 * link_of(segment);
    map.cell_boxes[map.leaves[map.start_junction(forward)]].add(shape[0].point);
    map.cell_boxes[map.leaves[map.end_junction(forward)]].add(shape.end()[-1].point);
  }
  for (size_t cell = map.cells.size(); cell-- > 1;)
    map.cell_boxes[map.cells[cell].parent].add(map.cell_boxes[cell]);
}

}  // namespace

void add_cells(BuiltMap& map) {
  const Vector<bool> is_used = used_vertices(map);
  Partition partition = partition_junctions(map, is_used);
  map.leaves = std::move(partition.leaves);
  add_tree(partition.parents, map);

  Vector<Vector<Index>> own(map.cells.size());
  Boundaries boundaries(map.cells.size());
  for (Index vertex = 0; vertex < is_used.size(); ++vertex) {
    if (!is_used[vertex]) continue;
    // It leaves the cells of its start, and enters those of its end, up to the first with both.
    Index cells[] = {map.leaves[map.start_junction(vertex)], map.leaves[map.end_junction(vertex)]};
    while (cells[kOut] != cells[kIn]) {
      const Side side = cells[kOut] > cells[kIn] ? kOut : kIn;
      boundaries[cells[side]][side].push_back(vertex);
      cells[side] = map.cells[cells[side]].parent;
    }
    own[cells[kOut]].push_back(vertex);
  }
  assign_ranks(own, boundaries, map);
  assign_ranks(order_vertices(Map(map)), boundaries, map);
  add_boxes(map);
}

}  // namespace shunlu
