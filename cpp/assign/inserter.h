// The insertion routine of every search, with the roads' costs taken from hub labels.
#pragma once

#include "assign/plan.h"
#include "assign/problem.h"
#include "book/door_walks.h"

namespace shunlu {

// It owns scratch memory.
class Inserter final : CandidateRoads {
 public:
  std::variant<Match, Reason> best_insertion(Plan& plan, WeightedOrders& orders, Index order);

 private:
  struct DoorCosts;
  struct DoorBounds;

  // The drive from a gap's start (kOut), or to its end (kIn).
  LiveCost drive(size_t gap, Side side, const EdgePosition& stop) const;
  LiveCost door_drive(size_t gap, Side side, End end);

  void fill(size_t gap, Side side, End end, Cost* costs) override;
  LiveCost with_measured(Cost cost, size_t gap, Side side, End end, size_t index) override;
  int walk_dm(size_t place, End end) override;

  const Trip* trip_ = nullptr;
  const WeightedOrders::Entry* entry_ = nullptr;
  HubLabels* labels_ = nullptr;
  // By gap, side and end. Each is found on first use.
  std::bitset<4 * (kMaxStops + 1)> has_door_drive_;
  std::array<LiveCost, 4 * (kMaxStops + 1)> door_drives_;
  CandidateSearch candidate_search_;
  DoorWalks walks_;
};

}  // namespace shunlu
