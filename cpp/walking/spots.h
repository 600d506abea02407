// Lists the spots from which meeting points are chosen: where a walk from a door reaches a road.
#pragma once

#include "roads/snapping.h"
#include "walking/walk_query.h"

namespace shunlu {

struct Spot {
  enum Kind : uint8_t { kFootpath, kNearest, kFurthest };

  Projection at;
  int walk_dm;
  Kind kind;
  bool walks_backward;  // against the road's link
  bool is_last_resort;
};

// `query` has run from the door. Each road gives the spots where footpaths meet it and, for each
// direction of walking along it, its nearest and its furthest within `longest_dm`. With a
// `spacing_m` above 0, it gives a spot every so many metres in place of those two.
void find_spots(const Map& map, const WalkQuery& query, Point door, int longest_dm,
                double spacing_m, Vector<Spot>& spots);

}  // namespace shunlu
