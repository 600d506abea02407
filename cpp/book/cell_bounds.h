// For a trip with stops: lower bounds for all the gaps, side by side in SIMD lanes. They go by
// cell, and by vertex for the gaps whose queries have swept the cell.
#pragma once

#include <algorithm>

#include "book/trip.h"
#include "roads/lower_bounds.h"

namespace shunlu {

class CellBounds {
 public:
  // Until a cell's bounds are set, it rules nothing out.
  void reset(const Map& map, const Trip& trip, int64_t budget_ms) {
    for (const Index cell : set_) cells_[cell] = {};
    set_.clear();
    cells_.resize(map.cells.size());
    map_ = &map;
    gap_count_ = trip.gap_count();
    group_count_ = (gap_count_ + kLanes - 1) / kLanes;
    groups_.assign(group_count_, all(-2 * kFar));
    vertex_count_ = 0;
    for (shift_ = 8; (trip.remaining().duration_ms() + budget_ms) >> shift_ >= kFar / 4;) ++shift_;
    const int16_t beyond = units(budget_ms) + 1;
    beyond_ = Lanes{} + beyond;
  }

  // Unless they are of that revision, sets the cell's bounds to `of_gap(gap)`. That gives the drive
  // from the gap's start less the gap's leg, and the drive to the gap's end.
  template <class OfGap>
  void renew(Index cell, uint32_t revision, OfGap&& of_gap) {
    Known& known = cells_[cell];
    if (known.group == 0) {
      known.group = static_cast<Index>(groups_.size());
      set_.push_back(cell);
      groups_.resize(groups_.size() + group_count_, all(kFar));
    } else if (known.revision == revision) {
      return;
    }
    known.revision = revision;
    int16_t later = kFar;
    for (size_t gap = gap_count_; gap-- > 0;) {
      const auto [to_ms, from_ms] = of_gap(gap);
      Group& group = groups_[known.group + gap / kLanes];
      const int16_t to = units(to_ms), from = units(from_ms), added = to + from;
      group.to[gap % kLanes] = to;
      group.from[gap % kLanes] = from;
      group.added[gap % kLanes] = added;
      group.later[gap % kLanes] = later;
      later = std::min(later, added);
    }
  }

  // Notes the costs that a gap's query has found in a cell, whose bounds are set.
  void note_sweep(Index cell, size_t gap, Side side, const Cost* costs, int64_t leg_ms) {
    const size_t count = map_->cells[cell].own_count;
    cells_[cell].noted[side] |= 1u << gap;
    if (cells_[cell].vertex == kNone) {
      cells_[cell].vertex = static_cast<Index>(vertex_count_);
      vertex_count_ += count * group_count_;
      if (vertices_.size() < vertex_count_) vertices_.resize(2 * vertex_count_);
      std::fill_n(vertices_.data() + cells_[cell].vertex, count * group_count_,
                  Vertex{{Lanes{} - kFar, Lanes{} - kFar}});
    }
    Vertex* at = vertices_.data() + cells_[cell].vertex + gap / kLanes;
    for (size_t rank = 0; rank < count; ++rank, at += group_count_)
      at->by_side[side][gap % kLanes] =
          units(Cost::kCoarseMs * costs[rank].coarse_duration() - (side == kOut) * leg_ms);
  }

  bool has_noted(Index cell, size_t gap, Side side) const {
    return cells_[cell].noted[side] >> gap & 1;
  }

  // Says whether an order may be within the budget, by its cells.
  bool may_be_feasible(Index pickup_cell, Index dropoff_cell, int32_t direct_ms) const {
    return has_any(&groups_[cells_[pickup_cell].group], &groups_[cells_[dropoff_cell].group],
                   units(direct_ms));
  }
  // The same by its vertices, where those are known.
  [[gnu::always_inline]] bool may_be_feasible(const PackedPosition& from, const PackedPosition& to,
                                              int32_t direct_ms) const {
    Group pickup[kMaxGroups], dropoff[kMaxGroups];
    return has_any(at(from, pickup), at(to, dropoff), units(direct_ms));
  }

  // Calls `on(pickup_gap, dropoff_gap)` for each insertion that may be within the budget, in order,
  // until it returns true. Both cells' bounds are set.
  template <class Visitor>
  bool any_insertion(const PackedPosition& from, const PackedPosition& to, int32_t direct_ms,
                     Visitor&& on) const {
    Group pickup[kMaxGroups], dropoff[kMaxGroups];
    at(from, pickup), at(to, dropoff);
    const int16_t direct = units(direct_ms);
    uint32_t same = 0, different = 0;  // a bit for each pickup gap
    for (size_t i = 0; i < group_count_; ++i) {
      same |= negative(together(pickup[i], dropoff[i], direct)) << i * kLanes;
      different |= negative(apart(pickup[i], dropoff[i])) << i * kLanes;
    }
    for (uint32_t left = same | different; left; left &= left - 1) {
      const size_t gap = __builtin_ctz(left);
      uint32_t ends = same & 1u << gap;
      const Lanes room = beyond_ - pickup[gap / kLanes].added[gap % kLanes];
      for (size_t i = 0; i < group_count_; ++i)
        ends |= negative(dropoff[i].added - room) << i * kLanes & ~1u << gap;
      for (; ends; ends &= ends - 1)
        if (on(gap, static_cast<size_t>(__builtin_ctz(ends)))) return true;
    }
    return false;
  }

 private:
  // Every x86-64 and Arm processor has registers of this width.
  using Lanes = int16_t __attribute__((vector_size(16)));
  using Halves = uint64_t __attribute__((vector_size(16)));
  static constexpr size_t kLanes = 8;
  static constexpr size_t kMaxGroups = kMaxStops / kLanes + 1;
  static constexpr uint64_t kSignBits = 0x8000'8000'8000'8000;
  // In units of 2^shift_ ms. It is beyond any budget, and a sum of four still fits in a lane.
  static constexpr int16_t kFar = 6000;

  struct Group {
    Lanes to, from;
    Lanes added;  // by a stop in the cell
    Lanes later;  // the least that it adds to a later gap
  };

  struct Vertex {
    Lanes by_side[2];  // as a Group's `to` and `from`
  };
  struct Known {
    Index group = 0, vertex = kNone;  // the cell's first of each
    uint32_t revision = 0;
    uint32_t noted[2] = {};  // by side, a bit for each gap
  };

  static Lanes lesser(Lanes a, Lanes b) { return a < b ? a : b; }
  static Lanes greater(Lanes a, Lanes b) { return a > b ? a : b; }
  // Moves the lanes down, and fills up with zeros.
  template <int kBy>
  static Lanes shifted(Lanes lanes) {
#ifdef __clang__
    return __builtin_shufflevector(lanes, Lanes{}, kBy, kBy + 1, kBy + 2, kBy + 3, kBy + 4, kBy + 5,
                                   kBy + 6, kBy + 7);
#else
    return __builtin_shuffle(lanes, Lanes{}, Lanes{0, 1, 2, 3, 4, 5, 6, 7} + int16_t{kBy});
#endif
  }

  // Fills in a position's groups, and gives them.
  [[gnu::always_inline]] const Group* at(const PackedPosition& position, Group* groups) const {
    const Known& known = cells_[position.cell];
    const bool has_vertices = known.vertex != kNone && position.ranks[0] != kNoRank;
    // Less kFar, so that zeros stand for no later gap.
    int16_t later = 0;
    size_t i = group_count_;
    do {
      Group group = groups_[known.group + --i];
      if (has_vertices) {
        const auto by = [&](size_t way, Side side) {
          const int offset_s = side == kOut ? position.offset_s[way] : -1 - position.offset_s[way];
          const Vertex& vertex = vertices_[known.vertex + position.ranks[way] * group_count_ + i];
          const int16_t offset = units(1000 * offset_s);
          return vertex.by_side[side] + offset;
        };
        group.to = greater(group.to, lesser(by(0, kOut), by(1, kOut)));
        group.from = greater(group.from, lesser(by(0, kIn), by(1, kIn)));
        group.added = group.to + group.from;
        Lanes least = lesser(group.added - kFar, Lanes{});
        least = lesser(least, shifted<1>(least));
        least = lesser(least, shifted<2>(least));
        least = lesser(least, shifted<4>(least));
        group.later = lesser(shifted<1>(least), Lanes{} + later) + kFar;
        later = std::min<int16_t>(later, least[0]);
      }
      groups[i] = group;
    } while (i > 0);
    return groups;
  }

  [[gnu::always_inline]] bool has_any(const Group* pickup, const Group* dropoff,
                                      int16_t direct) const {
    const auto signs = [&](size_t i) {
      return together(pickup[i], dropoff[i], direct) | apart(pickup[i], dropoff[i]);
    };
    Lanes any = signs(0);
    for (size_t i = 1; i < group_count_; ++i) any |= signs(i);
    return ((Halves(any)[0] | Halves(any)[1]) & kSignBits) != 0;
  }

  static Group all(int16_t value) {
    return {Lanes{} + value, Lanes{} + value, Lanes{} + value, Lanes{} + value};
  }
  // Gives a bit for each negative lane. The product moves four signs next to each other.
  static uint32_t negative(Lanes lanes) {
    const auto of_half = [&](int half) {
      return static_cast<uint32_t>((Halves(lanes)[half] & kSignBits) * 0x2000'4000'8001 >> 60);
    };
    return of_half(0) | of_half(1) << 4;
  }
  int16_t units(int64_t ms) const { return std::min<int64_t>(ms >> shift_, kFar); }
  // Each is negative where the pickup's gap may be within the budget.
  Lanes together(const Group& pickup, const Group& dropoff, int16_t direct) const {
    return pickup.to + direct + dropoff.from - beyond_;
  }
  Lanes apart(const Group& pickup, const Group& dropoff) const {
    return pickup.added + dropoff.later - beyond_;
  }

  const Map* map_ = nullptr;
  size_t gap_count_ = 0, group_count_ = 0, vertex_count_ = 0;
  int shift_ = 0;
  Lanes beyond_{};  // the budget
  Vector<Known> cells_;
  Vector<Vertex> vertices_;  // by rank, and then by group
  Vector<Index> set_;
  Vector<Group> groups_;
};

}  // namespace shunlu
