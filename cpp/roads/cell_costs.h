// Scratch memory for the costs of the cells that a query visits, and the two passes over a cell's
// shortcuts. `Value` is a Cost, or CostLanes.
#pragma once

#include "roads/map.h"

namespace shunlu {

// Holds costs one run after the other.
template <class Value>
class CostArena {
 public:
  void clear() { size_ = 0; }

  // Adds costs that are all unreachable, and gives the position of the first.
  [[gnu::always_inline]] Index add(size_t count) {
    const size_t first = size_;
    size_ += count;
    if (size_ > costs_.size()) costs_.resize(2 * size_);
    for (Value *cost = at(first), *const end = cost + count; cost != end; ++cost)
      *cost = Cost::unreachable();
    return static_cast<Index>(first);
  }

  Value* at(size_t position) { return costs_.data() + position; }
  const Value* at(size_t position) const { return costs_.data() + position; }

 private:
  Vector<Value> costs_;
  size_t size_ = 0;
};

// The costs of some cells, each by rank. Adding a cell may move those of the others.
template <class Value>
struct CellCosts {
  void reset(const Map& map) {
    for (const Index cell : cells) firsts[cell] = kNone;
    firsts.resize(map.cells.size(), kNone);
    cells.clear();
    arena.clear();
  }
  [[gnu::always_inline]] Value* add(Index cell, size_t rank_count) {
    cells.push_back(cell);
    return arena.at(firsts[cell] = arena.add(rank_count));
  }

  bool has(Index cell) const { return firsts[cell] != kNone; }
  Value* operator[](Index cell) { return arena.at(firsts[cell]); }
  const Value* operator[](Index cell) const { return arena.at(firsts[cell]); }

  Vector<Index> cells;
  Vector<Index> firsts;  // by cell: where its ranks start in the arena, or kNone
  CostArena<Value> arena;
};

template <class Value>
[[gnu::always_inline]] inline void relax_upward(Span<Shortcut> shortcuts, Value* costs) {
  const size_t count = shortcuts.size();
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) {
    const Shortcut& arc = shortcuts[count - 1 - i];
    costs[arc.higher] = least(costs[arc.higher], costs[arc.lower] + arc.cost());
  }
}

template <class Value>
[[gnu::always_inline]] inline void relax_downward(Span<Shortcut> shortcuts, Value* costs) {
#pragma GCC unroll 4
  for (const Shortcut& arc : shortcuts) {
    prefetch_ahead(&arc);
    costs[arc.lower] = least(costs[arc.lower], costs[arc.higher] + arc.cost());
  }
}

}  // namespace shunlu
