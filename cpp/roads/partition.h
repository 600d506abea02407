// Nested dissection of the junction graph by inertial flow (Schild and Sommer).
#pragma once

#include "arrays.h"
#include "roads/space.h"

namespace shunlu {

struct Edge {
  Index ends[2];
  uint32_t capacity;
};

struct Partition {
  Vector<Index> parents;  // by cell, in preorder
  Vector<Index> leaves;   // by junction; kNone for one without an edge
};

// Halves the graph again and again, each time along a cut of little capacity.
Partition dissect(const Vector<Point>& junctions, Vector<Edge> edges);

}  // namespace shunlu
