#pragma once

#include "roads/cell_costs.h"
#include "roads/snapped_point.h"

namespace shunlu {

// One half of an elimination tree query. It climbs from a cell towards the root, and relaxes each
// cell's shortcuts on the way, with no priority queue. kOut searches forward, and kIn backward.
class UpwardSearch {
 public:
  // A cell that it has reached, and where in `costs()` that cell's ranks start.
  struct Level {
    Index cell;
    Index first;
  };

  void start(const Map& map, Side side, Index cell);
  // The vertex belongs to the first cell, or to an ancestor of that.
  void add_source(Index vertex, Cost cost);
  void start_at(const Map& map, Side side, const EdgePosition& position);

  // The next cell to climb, or kNone after the root.
  Index cell() const { return levels_.back().cell; }
  // Settles that cell's own vertices, and gives a lower bound on the costs of all higher ones.
  Cost climb();
  // Says whether every place outside the cell that it climbed last is further than that.
  bool is_all_beyond(int64_t duration_ms) const;
  // Gives the costs, by rank, of the cell that it climbed last.
  const Cost* settled() const { return costs_.at(levels_.end()[-2].first); }

  Span<Level> climbed() const { return {levels_.data(), levels_.size() - 1}; }
  const CostArena<Cost>& costs() const { return costs_; }

 private:
  void enter(Index cell);

  const Map* map_ = nullptr;
  Side side_ = kOut;
  Vector<std::pair<Location, Cost>> sources_;
  Vector<Level> levels_;
  CostArena<Cost> costs_;
};

}  // namespace shunlu
