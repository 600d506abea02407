#pragma once

#include "roads/turn_graph.h"

namespace shunlu {

// Says, by segment, which can be both reached from and left for a main part of the network, and
// drops the turns that no route between those can use. The main parts are the largest strongly
// connected one and any other of 1,000 segments or more. Roads that serve only the ends of a route
// count only in a map with no others.
Vector<bool> keep_drivable(TurnGraph& graph, Span<uint8_t> ends_only);

}  // namespace shunlu
