// The vertices through which a car reaches or leaves a stop, in the form in which a query reads
// them.
#pragma once

#include "roads/snapped_point.h"

namespace shunlu {

struct StopAccess {
  Cost offset;  // what the stop adds to the cost of a path to the vertex, or from it
  Index cell;
  Rank rank;
  uint16_t stop : 15, is_plain : 1;

  Location location() const { return {cell, rank}; }
};

// The ways into the stops (kIn), or out of them (kOut).
Vector<StopAccess> accesses_of(const Map& map, const Vector<EdgePosition>& stops, Side side);

// The accesses of an end's stops that no other *dominates*, with their stops' shares added to their
// offsets. An access is dominated if, wherever the car comes from (kIn) or goes to (kOut), the
// drive and the stop's share of the ride cost no more by another one.
Vector<StopAccess> frontier_of(const Map& map, const Vector<EdgePosition>& stops,
                               const Cost* shares, Side side);

}  // namespace shunlu
