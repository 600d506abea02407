// Customization: the shortcuts of the cells, for one set of weights.
#pragma once

#include "roads/map.h"

namespace shunlu {

// Fills in the shortcuts and the cliques of the map's own weights.
void add_own_weights(BuiltMap& map);

// A live speed on a share of a segment's length. All of it is in the map's own seconds.
struct Measurement {
  double share;
  double duration_s;  // infinite closes the segment
  double turn_scale;  // of the delays of the turns out of it, were all of it measured
};

SegmentChange segment_change(const Map& own, Index segment, Measurement measured);

// A map with other weights. It points into the arrays of `own`, which has the map's own weights.
// Only the cells that hold a change are customized again.
Map with_changes(const Map& own, WeightChanges changes, double live_factor);

}  // namespace shunlu
