// A cell of the nested dissection, and its part of the customizable contraction hierarchy (CCH;
// Dibbelt, Strasser and Wagner).
//
// A cell is a set of junctions. It is a leaf, or two child cells divide it. A vertex *belongs* to
// the smallest cell that holds both its junctions, so the vertices of an inner cell separate its
// children. A vertex with only one junction in a cell is on its *boundary*: an exit or an entry.
//
// Within a cell, vertices go by *rank*: its own from the least important up, then those of one side
// of its boundary. Its shortcuts name vertices by rank, so they read nothing outside the cell.
#pragma once

#include <algorithm>

#include "roads/cost.h"

namespace shunlu {

using Rank = uint16_t;
inline constexpr Rank kNoRank = UINT16_MAX;

// `kOut` is the side of the exits, and of the arcs that lead from a lower rank to a higher one.
enum Side { kOut, kIn };
inline constexpr Side kSides[] = {kOut, kIn};
inline Side other_side(Side side) { return side == kOut ? kIn : kOut; }

// Cells are numbered in preorder: a cell's descendants follow it, and its first child is the next.
struct Cell {
  Index parent;
  Index end;           // one past its last descendant
  Index district;      // the cell under which the books file its places: itself or an ancestor
  Index first_vertex;  // in `cell_vertices`, which lists its own, then its exits, then its entries
  Index first_boundary;  // in `ranks_in_parent`, which lists its exits, then its entries
  uint32_t own_count;
  uint32_t boundary_count[2];  // by side

  size_t rank_count(Side side) const { return own_count + boundary_count[side]; }
  size_t rank_count() const { return std::max(rank_count(kOut), rank_count(kIn)); }
};

struct Location {
  Index cell;  // kNone for a vertex that no route uses
  uint32_t rank;
};

// The fastest path within a cell between two of its vertices, through lower ones.
class Shortcut {
 public:
  Shortcut(Rank lower, Rank higher, Cost cost) : lower(lower), higher(higher) {
    __builtin_memcpy(cost_, &cost, sizeof cost);
  }

  Cost cost() const {
    Cost cost;
    __builtin_memcpy(static_cast<void*>(&cost), cost_, sizeof cost);
    return cost;
  }

  Rank lower, higher;

 private:
  // In halves, for twelve bytes rather than sixteen.
  uint32_t cost_[2];
};

}  // namespace shunlu
