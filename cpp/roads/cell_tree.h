#pragma once

#include "roads/map.h"

namespace shunlu {

// A cell's matrix then takes 2 GB. The real maps that we have measured stay below 1,000.
inline constexpr size_t kMaxRanks = 16'384;

// Fills in the map's cells, and all that says where a vertex or a junction lies among them.
// Throws std::invalid_argument if the network has no small cuts.
void add_cells(BuiltMap& map);

// Lists, in ascending order, the districts that may hold a place. `may_hold(box)` says whether any
// place in a box is wanted.
template <class Test>
Vector<Index> districts_where(const Map& map, Test&& may_hold) {
  Vector<Index> districts;
  for (Index cell = 0; cell < map.cells.size();) {
    const bool is_wanted = map.cells[cell].district == cell && may_hold(map.cell_boxes[cell]);
    if (is_wanted) districts.push_back(cell);
    cell = is_wanted ? cell + 1 : map.cells[cell].end;
  }
  return districts;
}

}  // namespace shunlu
