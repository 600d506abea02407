// Everything that routing reads, as flat arrays.
//
// A *vertex* is the start of a segment, and an arc is that segment plus a turn. Vertices below the
// number of segments are the segments themselves. The others are *copies*, for a car that has fewer
// choices because of where it came from: part-way through a restriction, or inside a private area.
#pragma once

#include "arrays.h"
#include "roads/cost.h"
#include "roads/patches.h"
#include "roads/space.h"

namespace shunlu {

struct ShapePoint {
  Point point;
  double along_m;
};

struct Segment {
  Cost cost;
  Index start_junction;
  uint32_t drivable;
};

// The straight line from a shape point to the next.
struct Piece {
  Index link;
  Index point;
};

struct Box {
  float low[3], high[3];
};

// `lower` is reached through `higher`, or reaches it.
struct SweepArc {
  Index lower;
  Index higher;
  Cost cost;
};

template <template <class> class Array>
struct MapArrays {
  Lists<ShapePoint, Array> shapes;  // by link
  Array<Segment> segments;
  Lists<Index, Array> exits;   // by junction: the segments that start there
  Lists<Index, Array> copies;  // by segment
  Array<Index> segment_of;     // by vertex, as are the next three
  Lists<Arc, Array> turns;
  Lists<Arc, Array> hubs_out;
  Lists<Arc, Array> hubs_in;
  Array<SweepArc> sweep_out;  // the hierarchy's arcs, from the top down
  Array<SweepArc> sweep_in;
  Array<Piece> pieces;
  Array<Box> boxes;

  template <class Visitor>
  void visit(Visitor&& on) {
    on("shape_starts", shapes.starts);
    on("shapes", shapes.items);
    on("segments", segments);
    on("exit_starts", exits.starts);
    on("exits", exits.items);
    on("copy_starts", copies.starts);
    on("copies", copies.items);
    on("segment_of", segment_of);
    on("turn_starts", turns.starts);
    on("turns", turns.items);
    on("hub_out_starts", hubs_out.starts);
    on("hubs_out", hubs_out.items);
    on("hub_in_starts", hubs_in.starts);
    on("hubs_in", hubs_in.items);
    on("sweep_out", sweep_out);
    on("sweep_in", sweep_in);
    on("pieces", pieces);
    on("boxes", boxes);
  }
};

using BuiltMap = MapArrays<Vector>;

struct Map : MapArrays<Span> {
  Patches patches;  // made when the map is opened
};

}  // namespace shunlu
