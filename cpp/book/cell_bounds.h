// For a trip with stops: each cell's lower bounds for all the gaps, side by side in SIMD lanes.
#pragma once

#include <algorithm>

#include "arrays.h"

namespace shunlu {

class CellBounds {
 public:
  // Every x86-64 and Arm processor has registers of this width.
  using Lanes = float __attribute__((vector_size(16)));
  static constexpr size_t kLanes = 4;

  // Until a cell's bounds are set, it rules nothing out.
  void reset(size_t cell_count, size_t gap_count) {
    for (const Index cell : set_) firsts_[cell] = 0;
    set_.clear();
    firsts_.resize(cell_count);
    revisions_.resize(cell_count);
    gap_count_ = gap_count;
    group_count_ = (gap_count + kLanes - 1) / kLanes;
    groups_.assign(group_count_, all(-kFarS));
  }

  // Unless they are of that revision, sets the cell's bounds to `of_gap(gap)`. That gives the drive
  // from the gap's start less the gap's leg, and the drive to the gap's end.
  template <class OfGap>
  void renew(Index cell, size_t revision, OfGap&& of_gap) {
    if (firsts_[cell] == 0) {
      firsts_[cell] = static_cast<Index>(groups_.size());
      set_.push_back(cell);
      groups_.resize(groups_.size() + group_count_, all(kFarS));
    } else if (revisions_[cell] == revision) {
      return;
    }
    revisions_[cell] = revision;
    float later_s = kFarS;
    for (size_t gap = gap_count_; gap-- > 0;) {
      const auto [to_s, from_s] = of_gap(gap);
      Group& group = groups_[firsts_[cell] + gap / kLanes];
      group.to_s[gap % kLanes] = to_s;
      group.from_s[gap % kLanes] = from_s;
      group.later_s[gap % kLanes] = later_s;
      later_s = std::min(later_s, to_s + from_s);
    }
  }

  // A lower bound on an order's detour.
  float least_added_s(Index pickup_cell, Index dropoff_cell, float direct_s) const {
    const Group *pickup = &groups_[firsts_[pickup_cell]],
                *dropoff = &groups_[firsts_[dropoff_cell]];
    Lanes least_s = Lanes{} + kFarS;
    for (size_t i = 0; i < group_count_; ++i) {
      const Lanes together_s = pickup[i].to_s + direct_s + dropoff[i].from_s;
      const Lanes apart_s = pickup[i].to_s + pickup[i].from_s + dropoff[i].later_s;
      least_s = lesser(least_s, lesser(together_s, apart_s));
    }
    const Lanes two = lesser(least_s, Lanes{least_s[2], least_s[3], least_s[2], least_s[3]});
    return std::min(two[0], two[1]);
  }

 private:
  static constexpr float kFarS = 1e9;

  struct Group {
    Lanes to_s, from_s;
    Lanes later_s;  // the least that a stop in the cell adds to a later gap
  };

  static Group all(float value_s) {
    return {Lanes{} + value_s, Lanes{} + value_s, Lanes{} + value_s};
  }
  static Lanes lesser(Lanes a, Lanes b) { return a < b ? a : b; }

  size_t gap_count_ = 0, group_count_ = 0;
  Vector<Index> firsts_;      // by cell: its first group, or 0 if it is not set
  Vector<size_t> revisions_;  // by cell
  Vector<Index> set_;
  Vector<Group> groups_;
};

}  // namespace shunlu
