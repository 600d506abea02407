// The vertices through which a car reaches or leaves a stop, in the form in which a query reads
// them.
#pragma once

#include <functional>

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

// Which of the accesses of an end's stops others *dominate*: wherever the car comes from (kIn), or
// goes to (kOut), the drive and the stop's share of the ride cost no more by the other one.
struct Dominance {
  // The accesses that none dominates, with their stops' shares added to their offsets.
  Vector<StopAccess> frontier;
  // By stop: each of its accesses is dominated by that of a stop that `is_preferred` to it.
  Vector<bool> is_dominated;
};

Dominance dominance_of(const Map& map, const Vector<EdgePosition>& stops,
                       const Vector<Cost>& shares, Side side,
                       const std::function<bool(size_t stop, size_t other)>& is_preferred);

}  // namespace shunlu
