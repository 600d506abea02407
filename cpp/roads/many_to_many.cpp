#include "roads/many_to_many.h"

#include <functional>

#include "roads/cost_lanes.h"
#include "roads/one_to_many.h"
#include "roads/route.h"

namespace shunlu {
namespace {

constexpr size_t kLanes = CostLanes::kCount;
// Up to so many places, a query for each is faster than one for all.
constexpr size_t kMaxLoneQueries = 2;

// Eight one-to-many queries at once, in SIMD lanes. They read each shortcut once between them.
class LaneQuery {
 public:
  SHUNLU_VECTORIZED void reset(const Map& map, Span<EdgePosition> places, Side side) {
    map_ = &map, side_ = side;
    upward_.reset(map);
    downward_.reset(map);
    for (size_t lane = 0; lane < places.size(); ++lane) {
      for (Index cell = places[lane].cell; cell != kNone && !upward_.has(cell);
           cell = map.cells[cell].parent)
        upward_.add(cell, map.cells[cell].rank_count(side));
      for_each_end(map, places[lane], side, [&](Index vertex, Cost cost) {
        const auto [cell, rank] = map.locations[vertex];
        // Only in a damaged map is the cell none of the place's own.
        if (cell != kNone && upward_.has(cell))
          upward_[cell][rank].set(lane, least(upward_[cell][rank][lane], cost));
      });
    }
    // A cell's descendants follow it.
    std::sort(upward_.cells.begin(), upward_.cells.end(), std::greater());
    for (const Index cell : upward_.cells) climb(cell);
  }

  // It holds for the lanes whose places are not neighbours of the other.
  SHUNLU_VECTORIZED void costs(const EdgePosition& other, Cost* by_lane) {
    CostLanes best = Cost::unreachable();
    const auto through = [&](Location at, Cost offset) __attribute__((always_inline)) {
      if (at.cell == kNone) return;
      if (!downward_.has(at.cell)) sweep(at.cell);
      best = least(best, downward_[at.cell][at.rank] + offset);
    };
    if (other.is_plain()) {
      for (const Index way : {0, 1})
        if (other.faces[way])
          through({other.cell, other.ranks[way]},
                  side_ == kOut ? other.offset[way] : Cost() - other.offset[way]);
    } else {
      for_each_end(*map_, other, other_side(side_),
                   [&](Index vertex, Cost offset) { through(map_->locations[vertex], offset); });
    }
    best.store(by_lane);
  }

 private:
  [[gnu::always_inline]] void climb(Index cell) {
    CostLanes* const costs = upward_[cell];
    relax_upward(map_->shortcuts_of(cell, side_), costs);
    const CostLanes* boundary = costs + map_->cells[cell].own_count;
    for (const Rank rank : map_->boundary_in_parent(cell, side_)) {
      CostLanes& in_parent = upward_[map_->cells[cell].parent][rank];
      in_parent = least(in_parent, *boundary++);
    }
  }

  SHUNLU_VECTORIZED void sweep(Index index) {
    const Cell& cell = map_->cells[index];
    const Side side = other_side(side_);
    if (cell.parent != kNone && !downward_.has(cell.parent)) sweep(cell.parent);
    CostLanes* const costs = downward_.add(index, cell.rank_count(side));
    if (upward_.has(index)) std::copy_n(upward_[index], cell.own_count, costs);
    CostLanes* boundary = costs + cell.own_count;
    for (const Rank rank : map_->boundary_in_parent(index, side))
      *boundary++ = downward_[cell.parent][rank];
    relax_downward(map_->shortcuts_of(index, side), costs);
  }

  const Map* map_ = nullptr;
  Side side_ = kOut;
  CellCosts<CostLanes> upward_, downward_;
};

// Both of these call `on(source, target, cost)` for every pair.
template <class Visitor>
void query_alone(const Map& map, Span<EdgePosition> sources, const Vector<EdgePosition>& targets,
                 Side side, Visitor&& on) {
  thread_local const auto scratch = std::make_unique<LiveQuery>();
  LiveQuery& query = *scratch;
  for (size_t i = 0; i < sources.size(); ++i) {
    query.reset(map, sources[i], side);
    for (size_t j = 0; j < targets.size(); ++j) on(i, j, query.live_cost(targets[j]));
  }
}

template <class Visitor>
void query_in_lanes(const Map& map, Span<EdgePosition> sources, const Vector<EdgePosition>& targets,
                    Side side, Visitor&& on) {
  thread_local const auto scratch = std::make_unique<std::array<LaneQuery, 2>>();
  auto& [query, tagged_query] = *scratch;
  query.reset(map, sources, side);
  if (map.tagged) {
    EdgePosition moved[kLanes];
    for (size_t i = 0; i < sources.size(); ++i) moved[i] = tagged(map, sources[i]);
    tagged_query.reset(*map.tagged, {moved, sources.size()}, side);
  }
  for (size_t j = 0; j < targets.size(); ++j) {
    const EdgePosition& target = targets[j];
    Cost costs[kLanes], tagged_costs[kLanes];
    query.costs(target, costs);
    if (map.tagged) tagged_query.costs(tagged(map, target), tagged_costs);
    for (size_t i = 0; i < sources.size(); ++i) {
      if (are_neighbours(map, sources[i], target)) {
        on(i, j,
           side == kOut ? live_route_cost(map, sources[i], target)
                        : live_route_cost(map, target, sources[i]));
      } else {
        on(i, j, map.tagged ? LiveCost::of_tagged(costs[i], tagged_costs[i]) : costs[i]);
      }
    }
  }
}

}  // namespace

Vector<LiveCost> cost_table(const Map& map, const Vector<EdgePosition>& rows,
                            const Vector<EdgePosition>& columns, Side side) {
  // Queries from the places of the shorter list sweep the fewest cells.
  const bool is_by_row = rows.size() <= columns.size();
  const auto &sources = is_by_row ? rows : columns, &targets = is_by_row ? columns : rows;
  const size_t source_step = is_by_row ? columns.size() : 1;
  const size_t target_step = is_by_row ? 1 : columns.size();
  if (!is_by_row) side = other_side(side);

  Vector<LiveCost> costs(rows.size() * columns.size());
  for (size_t first = 0; first < sources.size(); first += kLanes) {
    const Span some(&sources[first], std::min(kLanes, sources.size() - first));
    const auto set = [&](size_t source, size_t target, LiveCost cost) {
      costs[(first + source) * source_step + target * target_step] = cost;
    };
    if (some.size() <= kMaxLoneQueries) {
      query_alone(map, some, targets, side, set);
    } else {
      query_in_lanes(map, some, targets, side, set);
    }
  }
  return costs;
}

}  // namespace shunlu
