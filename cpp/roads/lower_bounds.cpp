#include "roads/lower_bounds.h"

namespace shunlu {

PackedPosition::PackedPosition(const EdgePosition& position) : cell(position.cell) {
  bool fits = true;
  for (const size_t way : {0, 1}) {
    const int64_t whole_s = position.offset[position.faces[way] ? way : !way].duration_ms() / 1000;
    fits &= whole_s <= UINT8_MAX;
    offset_s[way] = static_cast<uint8_t>(whole_s);
  }
  for (const size_t way : {0, 1}) ranks[way] = fits ? position.ranks[way] : kNoRank;
}

void LowerBounds::reset(const Map& map, const EdgePosition& place, Side side, int64_t within_ms) {
  std::fill(bounds_s_.begin() + first_, bounds_s_.begin() + end_, kFarS);
  bounds_s_.resize(map.cells.size(), kFarS);
  map_ = &map;
  start_cell_ = place.cell;
  side_ = side;
  query_.reset(map, place, side, within_ms);
  first_ = query_.top();
  end_ = map.cells[first_].end;
  std::fill(bounds_s_.begin() + first_, bounds_s_.begin() + end_, 0);
}

bool LowerBounds::sweep_towards(Index cell) {
  if (cell < first_ || cell >= end_) return false;
  const Index swept = query_.sweep_towards(cell);
  if (map_->is_leaf(swept)) return true;
  const Cost* const costs = query_.costs_in(swept);
  for (const Index child : map_->children(swept)) {
    if (map_->contains(child, start_cell_)) continue;
    Cost nearest = Cost::unreachable();
    for (const Rank rank : map_->boundary_in_parent(child, other_side(side_)))
      nearest = least(nearest, costs[rank]);
    std::fill(bounds_s_.begin() + child, bounds_s_.begin() + map_->cells[child].end,
              std::clamp<int64_t>(nearest.duration_ms() / 1000, 0, kFarS));
  }
  return true;
}

}  // namespace shunlu
