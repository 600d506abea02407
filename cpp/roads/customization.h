// Customization: the shortcuts of the cells, for one set of weights.
#pragma once

#include "roads/map.h"

namespace shunlu {

// Fills in the shortcuts and the cliques of the map's own weights.
void add_own_weights(BuiltMap& map);

// The segment takes a share of its own time, and `added_s`, which closes it if it is infinite.
SegmentChange segment_change(const Map& own, Index segment, double own_share, double added_s,
                             double turn_scale);

// A map with other weights. It points into the arrays of `own`, which has the map's own weights.
// Only the cells that hold a change are customized again.
Map with_changes(const Map& own, WeightChanges changes);

}  // namespace shunlu
