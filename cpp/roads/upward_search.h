#pragma once

#include "roads/snapped_point.h"

namespace shunlu {

// Scratch memory for the costs of the cells that a query visits, one after the other.
class CostArena {
 public:
  void clear() { size_ = 0; }

  // Adds costs that are all unreachable, and gives the position of the first.
  Index add(size_t count) {
    const size_t first = size_;
    size_ += count;
    if (size_ > costs_.size()) costs_.resize(2 * size_);
    std::fill_n(at(first), count, Cost::unreachable());
    return static_cast<Index>(first);
  }

  Cost* at(size_t position) { return costs_.data() + position; }
  const Cost* at(size_t position) const { return costs_.data() + position; }

 private:
  Vector<Cost> costs_;
  size_t size_ = 0;
};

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
  const CostArena& costs() const { return costs_; }

 private:
  void enter(Index cell);

  const Map* map_ = nullptr;
  Side side_ = kOut;
  Vector<std::pair<Location, Cost>> sources_;
  Vector<Level> levels_;
  CostArena costs_;
};

}  // namespace shunlu
