#include "roads/upward_search.h"

namespace shunlu {

void UpwardSearch::start(const Map& map, Side side, Index cell) {
  map_ = &map;
  side_ = side;
  sources_.clear();
  levels_.clear();
  costs_.clear();
  enter(cell);
}

void UpwardSearch::add_source(Index vertex, Cost cost) {
  if (const Location at = map_->locations[vertex]; at.cell != kNone)
    sources_.emplace_back(at, cost);
}

void UpwardSearch::start_at(const Map& map, Side side, const EdgePosition& position) {
  start(map, side, position.cell);
  for_each_end(map, position, side, [&](Index vertex, Cost cost) { add_source(vertex, cost); });
}

void UpwardSearch::enter(Index cell) {
  levels_.push_back({cell, costs_.add(cell == kNone ? 0 : map_->cells[cell].rank_count(side_))});
}

Cost UpwardSearch::climb() {
  const auto [cell, first] = levels_.back();
  enter(map_->cells[cell].parent);
  Cost* const costs = costs_.at(first);
  Cost higher = Cost::unreachable();
  for (const auto& [at, cost] : sources_) {
    if (at.cell == cell) costs[at.rank] = least(costs[at.rank], cost);
    if (at.cell < cell) higher = least(higher, cost);
  }

  relax_upward(map_->shortcuts_of(cell, side_), costs);

  const Cost* boundary = costs + map_->cells[cell].own_count;
  Cost* const in_parent = costs_.at(levels_.back().first);
  for (const Rank rank : map_->boundary_in_parent(cell, side_))
    higher = least(higher, in_parent[rank] = *boundary++);
  return higher;
}

bool UpwardSearch::is_all_beyond(int64_t duration_ms) const {
  const Index cell = levels_.end()[-2].cell;
  for (const auto& source : sources_)
    if (source.first.cell < cell) return false;
  const Cost* cost = settled() + map_->cells[cell].own_count;
  for (const Index vertex : map_->boundary(cell, side_)) {
    // An entry's cost is from its start, and a place may lie at its end.
    const Cost whole = *cost++;
    const Cost behind = side_ == kIn ? map_->cost_of(map_->segment_of[vertex]) : Cost();
    if (whole.reachable() && (whole - behind).duration_ms() <= duration_ms) return false;
  }
  return true;
}

}  // namespace shunlu
