#pragma once

#include "roads/map.h"
#include "roads/streets.h"

namespace shunlu {

using Graph = Vector<Vector<Turn>>;

struct TurnGraph {
  Graph turns;
  Vector<Index> segment_of;
};

// Every legal turn and its delay. It reads the map's shapes, segments and exits.
TurnGraph make_turn_graph(const Streets& streets, const BuiltMap& map);

}  // namespace shunlu
