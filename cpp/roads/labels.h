#pragma once

#include "roads/hierarchy.h"

namespace shunlu {

// Fills in the map's hub labels and sweeps. The fastest path from one vertex to another passes
// through a hub that is in both the first one's `hubs_out` and the second one's `hubs_in`.
void add_labels(const Hierarchy& hierarchy, BuiltMap& map);

}  // namespace shunlu
