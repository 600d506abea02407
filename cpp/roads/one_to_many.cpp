#include "roads/one_to_many.h"

#include "roads/route.h"

namespace shunlu {

void OneToManyQuery::reset(const Map& map, const EdgePosition& place, Side side,
                           int64_t within_ms) {
  swept_.reset(map);
  map_ = &map;
  place_ = place;
  side_ = side;
  around_[0] = around_[1] = std::nullopt;

  upward_.start_at(map, side, place);
  for (bool is_done = false; !is_done && upward_.cell() != kNone;) {
    top_ = upward_.cell();
    is_done = upward_.climb().duration_ms() > within_ms && upward_.is_all_beyond(within_ms);
  }
}

void OneToManyQuery::sweep(Index index) {
  const Cell& cell = map_->cells[index];
  const Side side = other_side(side_);
  const auto shortcuts = map_->shortcuts_of(index, side);
  prefetch_start(shortcuts);
  Cost* const costs = swept_.add(index, cell.rank_count(side));

  if (map_->contains(index, place_.cell))
    for (const auto [climbed, first] : upward_.climbed())
      if (climbed == index) std::copy_n(upward_.costs().at(first), cell.own_count, costs);
  if (index != top_) {
    const Cost* const in_parent = costs_in(cell.parent);
    Cost* boundary = costs + cell.own_count;
    for (const Rank rank : map_->boundary_in_parent(index, side)) *boundary++ = in_parent[rank];
  }
  relax_downward(shortcuts, costs);
}

Index OneToManyQuery::sweep_towards(Index cell) {
  while (cell != top_ && !is_swept(map_->cells[cell].parent)) cell = map_->cells[cell].parent;
  sweep(cell);
  return cell;
}

Cost OneToManyQuery::sweep_to(Index cell, uint32_t rank) {
  if (!map_->contains(top_, cell)) return Cost::unreachable();
  while (!is_swept(cell)) sweep_towards(cell);
  return costs_in(cell)[rank];
}

Cost OneToManyQuery::around(Location location) {
  const Location forward = map_->locations[2 * place_.link];
  const Index way = forward.cell != location.cell || forward.rank != location.rank;
  if (around_[way]) return *around_[way];
  // The far end of the segment, which a car at the place cannot reach without leaving it.
  EdgePosition end = place_;
  end.has_heading = end.faces[way] = true;
  end.is_on_junction = end.faces[!way] = false;
  end.cell = location.cell;
  end.offset[way] = side_ == kOut ? Cost() : map_->cost_of(2 * place_.link + way);
  return *(around_[way] = side_ == kOut ? route_cost(*map_, place_, end)
                                        : route_cost(*map_, end, place_) + end.offset[way]);
}

Cost OneToManyQuery::cost_in_general(const EdgePosition& other) {
  if (are_neighbours(*map_, place_, other))
    return side_ == kOut ? route_cost(*map_, place_, other) : route_cost(*map_, other, place_);
  Cost best = Cost::unreachable();
  for_each_end(*map_, other, other_side(side_),
               [&](Index vertex, Cost offset) { best = least(best, at(vertex) + offset); });
  return best;
}

}  // namespace shunlu
