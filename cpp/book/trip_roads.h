// The roads between a trip's gaps and any order, prepared once for a search.
#pragma once

#include "book/bound.h"
#include "book/insertion.h"
#include "roads/lower_bounds.h"

namespace shunlu {

// One query out of the start, and one into the end, of each gap.
class GapQueries {
 public:
  void reset(const Map& map, const Trip& trip);

  // Only for a trip with a destination and no stops, by the bounds that are known so far.
  bool cells_may_be_feasible(Index pickup_cell, Index dropoff_cell, int64_t direct_ms) const {
    return from_start_[0].of_cell_ms(pickup_cell) + direct_ms +
               to_end_[0].of_cell_ms(dropoff_cell) <=
           legs_ms_[0] + budget_.ms;
  }

  // Tightens the bounds until they rule the order out, or can get no tighter.
  bool may_be_feasible(const PackedPosition& pickup, const PackedPosition& dropoff,
                       int64_t direct_ms);

  std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride);

 private:
  struct Bounds;
  struct Roads;

  size_t gap_count_ = 0, leg_count_ = 0;
  Budget budget_;
  std::array<int64_t, kMaxStops + 1> legs_ms_;
  std::array<LowerBounds, kMaxStops + 1> from_start_, to_end_;
};

}  // namespace shunlu
