// The vertices through which a car reaches or leaves a stop, in the form in which a query reads
// them.
#pragma once

#include "roads/snapped_point.h"

namespace shunlu {

struct StopAccess {
  Cost offset;  // what the stop adds to the cost of a path to the vertex, or from it
  Index cell;
  Rank rank;
  uint16_t stop;

  Location location() const { return {cell, rank}; }
};

// The ways into the stops (kIn), or out of them (kOut).
Vector<StopAccess> accesses_of(const Map& map, const Vector<EdgePosition>& stops, Side side);

// The same, with each stop's share added to its offsets, and without those that another dominates:
// wherever a path starts or ends, it costs no more through that other one.
Vector<StopAccess> frontier_of(const Map& map, const Vector<EdgePosition>& stops,
                               const Vector<Cost>& shares, Side side);

}  // namespace shunlu
