// Lower bounds on the times between one place and any other, which are tightened on demand.
#pragma once

#include "roads/one_to_many.h"

namespace shunlu {

// An EdgePosition in ten bytes: just enough to bound its travel times from below.
struct [[gnu::packed, gnu::aligned(2)]] PackedPosition {
  explicit PackedPosition(const EdgePosition& position);

  Index cell;
  Rank ranks[2];        // kNoRank where only the cell's bound is known
  uint8_t offset_s[2];  // rounded down
};

// A route into a cell passes through its boundary, so the least cost there bounds all that lies
// within, as in isoPHAST (Baum, Buchhold, Dibbelt and Wagner). A search sweeps a cell only while
// some place in it may still be near enough.
class LowerBounds {
 public:
  // The bound of a place that is further than `within_ms` is only known to exceed `within_ms`.
  void reset(const Map& map, const EdgePosition& place, Side side, int64_t within_ms);

  // It holds for every place whose cell this is.
  int64_t of_cell_ms(Index cell) const { return 1000 * int64_t{bounds_s_[cell]}; }

  // Tightens that bound by one level. It returns false if the cell is swept, or out of reach.
  bool refine(Index cell) { return !query_.is_swept(cell) && sweep_towards(cell); }

  bool is_refined(Index cell) const { return query_.is_swept(cell); }

  // Within a second or so of the truth, once the cell is refined in full. The side is its own.
  template <Side kSide>
  [[gnu::always_inline]] int64_t of_ms(const PackedPosition& other) const {
    if (other.ranks[0] == kNoRank || !query_.is_swept(other.cell)) return of_cell_ms(other.cell);
    const Cost* const costs = query_.costs_in(other.cell);
    const auto by = [&](size_t way) {
      const int64_t offset_s = kSide == kOut ? other.offset_s[way] : -1 - other.offset_s[way];
      return Cost::kCoarseMs * costs[other.ranks[way]].coarse_duration() + 1000 * offset_s;
    };
    return std::min(by(0), by(1));
  }

  LiveCost cost(const EdgePosition& other) { return query_.live_cost(other); }
  LiveQuery& exact() { return query_; }

 private:
  static constexpr uint16_t kFarS = UINT16_MAX;

  bool sweep_towards(Index cell);

  const Map* map_ = nullptr;
  Index start_cell_ = 0;
  Side side_ = kOut;
  LiveQuery query_;
  Vector<uint16_t> bounds_s_;  // by cell
  Index first_ = 0, end_ = 0;  // all the other cells are far
};

}  // namespace shunlu
