// The roads between a trip's gaps and any order, prepared once for a search.
#pragma once

#include "book/bound.h"
#include "book/candidate_insertion.h"
#include "book/cell_bounds.h"
#include "book/only_rider_batch.h"
#include "book/order_row.h"

namespace shunlu {

// One query out of the start, and one into the end, of each gap.
class GapQueries final : CandidateRoads {
 public:
  void reset(const Map& map, const Trip& trip);

  // A *plain* trip has a destination and no stops. Most are, so they have tests of their own.
  //
  // The tests on cells are quick, and go by the bounds that are known so far. The others tighten
  // the bounds until those rule the order out, or can get no tighter.
  bool plain_cells_may_be_feasible(const OrderRow& row) const {
    return is_in_plain_budget(from_start_[0].of_cell_ms(row.pickup.cell), row,
                              to_end_[0].of_cell_ms(row.dropoff.cell));
  }
  // The shortest and the longest that the drive to the pickup can be, within the budget.
  std::pair<int64_t, int64_t> plain_approach_ms(const OrderRow& row) const {
    const int64_t onward_ms = row.direct_ms + to_end_[0].of_cell_ms(row.dropoff.cell);
    return {from_start_[0].of_cell_ms(row.pickup.cell), legs_ms_[0] + budget_.ms - onward_ms};
  }
  // Says whether the order may still be feasible once the bounds of its cells are the tightest.
  bool refine_plain(const OrderRow& row) {
    return (from_start_[0].is_refined(row.pickup.cell) & to_end_[0].is_refined(row.dropoff.cell)) ||
           refine(row);
  }
  // The same as `plain_approach_ms` by those. The shortest is the longer beyond the budget.
  [[gnu::always_inline]] std::pair<int64_t, int64_t> refined_approach_ms(
      const OrderRow& row) const {
    const int64_t onward_ms = row.direct_ms + to_end_[0].of_ms<kIn>(row.dropoff);
    return {from_start_[0].of_ms<kOut>(row.pickup), legs_ms_[0] + budget_.ms - onward_ms};
  }
  bool cells_may_be_feasible(const OrderRow& row) const {
    return cell_bounds_.may_be_feasible(row.pickup.cell, row.dropoff.cell, row.direct_ms);
  }
  bool vertices_may_be_feasible(const OrderRow& row) const {
    return cell_bounds_.may_be_feasible(row.pickup, row.dropoff, row.direct_ms);
  }
  bool may_be_feasible(const OrderRow& row);

  // The same for orders whose candidates are spread. A row's `direct_ms` then allows for those.
  bool plain_cells_may_be_feasible_spread(const OrderRow& row) const {
    return is_in_plain_budget(std::min(from_start_[0].of_cell_ms(row.pickup.cell), within_ms_), row,
                              std::min(to_end_[0].of_cell_ms(row.dropoff.cell), within_ms_));
  }
  bool plain_may_be_feasible_spread(const OrderRow& row) {
    if (!from_start_[0].is_refined(row.pickup.cell) || !to_end_[0].is_refined(row.dropoff.cell))
      return may_be_feasible(row.pickup, row.dropoff, {0, 0, 0, 0, row.direct_ms});
    return is_in_plain_budget(std::min(from_start_[0].of_ms<kOut>(row.pickup), within_ms_), row,
                              std::min(to_end_[0].of_ms<kIn>(row.dropoff), within_ms_));
  }
  bool may_be_feasible(const PackedPosition& pickup, const PackedPosition& dropoff,
                       const DoorSlack& slack);
  // As `refined_approach_ms`, by the candidates themselves.
  std::pair<int64_t, int64_t> plain_approach_ms(const FrontierRow& row);

  std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride);
  // For a trip that an EmptyCar suits, and an order that suits the batch.
  void add_to(OnlyRiderBatch& batch, const Ride& ride);

 private:
  struct Bounds;
  struct Roads;

  bool is_in_plain_budget(int64_t to_pickup_ms, const OrderRow& row, int64_t onward_ms) const {
    return to_pickup_ms + row.direct_ms + onward_ms <= legs_ms_[0] + budget_.ms;
  }
  bool refine(const OrderRow& row);
  bool tighten(Index pickup_cell, Index dropoff_cell);
  bool refine(LowerBounds& bounds, Index cell);
  bool refine_gap(size_t gap, Side side, Index cell);
  template <class Visitor>
  bool any_insertion(const PackedPosition& pickup, const PackedPosition& dropoff, int32_t direct_ms,
                     Visitor&& on);
  std::variant<Match, Reason> best_among_stops(const Itinerary& base, const Ride& ride);
  void fill(size_t gap, Side side, End end, Cost* costs) override;
  LiveCost with_measured(Cost cost, size_t gap, Side side, End end, size_t index) override;
  LiveQuery& query_of(size_t gap, Side side) {
    return (side == kOut ? from_start_ : to_end_)[gap].exact();
  }
  int walk_dm(size_t place, End end) override;
  void note_bounds(Index cell);

  const Map* map_ = nullptr;
  const Trip* trip_ = nullptr;
  int64_t within_ms_ = 0;
  size_t gap_count_ = 0, leg_count_ = 0;
  Budget budget_;
  std::array<int64_t, kMaxStops + 1> legs_ms_;
  std::array<LowerBounds, kMaxStops + 1> from_start_, to_end_;
  CellBounds cell_bounds_;
  uint32_t refinements_ = 0, revision_ = 0;
  std::array<Index, kMaxStops + 2> junctions_;  // by place, and kNone for most
  CandidateSearch candidate_search_;
  const CandidateStops* candidates_ = nullptr;
  // By stop. Each is walked from when a rider first asks, and further when another does.
  std::array<WalkQuery, kMaxStops> walks_;
  std::array<int, kMaxStops> walked_dm_;
};

}  // namespace shunlu
