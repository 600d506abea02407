#pragma once

#include "roads/turn_graph.h"

namespace shunlu {

// A contraction hierarchy: between any two vertices, some fastest path only climbs, then descends.
struct Hierarchy {
  Graph up_out;            // by vertex: its arcs to higher ones
  Graph up_in;             // by vertex: its arcs from higher ones
  Vector<Index> top_down;  // each vertex after all that are above it
};

Hierarchy contract(const Graph& graph);

}  // namespace shunlu
