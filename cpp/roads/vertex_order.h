#pragma once

#include "roads/map.h"

namespace shunlu {

// Orders each cell's own vertices, the least important first. Any order gives exact routes. This
// one is the greedy order of a contraction hierarchy on the map's weights, for fewer shortcuts.
Vector<Vector<Index>> order_vertices(const Map& map);

}  // namespace shunlu
