#include "roads/build.h"

#include <algorithm>

#include "roads/drivable.h"
#include "roads/labels.h"
#include "roads/snapping.h"

namespace shunlu {
namespace {

// No loop of segments is free, so following the fastest turns always ends.
constexpr double kMinSegmentS = 0.001;

void add_segments(const Streets& streets, BuiltMap& map) {
  Vector<Vector<ShapePoint>> shapes(streets.shapes.size());
  for (Index link = 0; link < shapes.size(); ++link) {
    auto& shape = shapes[link];
    for (const LatLng place : streets.shapes[link]) {
      const Point point = to_space(place);
      shape.push_back(
          {point, shape.empty() ? 0 : shape.back().along_m + length(point - shape.back().point)});
    }
  }
  Vector<Vector<Index>> exits;
  for (Index segment = 0; segment < streets.segment_count(); ++segment) {
    const double length_m = shapes[link_of(segment)].back().along_m;
    const double speed_mps = streets.is_open(segment) ? streets.speed_kmh[segment] / 3.6 : 1;
    const double duration_s = std::max(length_m / speed_mps, kMinSegmentS);
    const Index junction = streets.start_junction[segment];
    map.segments.push_back({Cost::of(duration_s, length_m), junction, false});
    if (exits.size() <= junction) exits.resize(junction + 1);
    exits[junction].push_back(segment);
  }
  map.shapes = flatten(std::move(shapes));
  map.exits = flatten(std::move(exits));
}

}  // namespace

BuiltMap build_map(const Streets& streets) {
  BuiltMap map;
  add_segments(streets, map);

  TurnGraph graph = make_turn_graph(streets, map);
  const auto drivable = keep_drivable(graph, streets.segment_count());
  Vector<Vector<Index>> copies(streets.segment_count());
  for (Index v = 0; v < graph.segment_of.size(); ++v) {
    if (v < streets.segment_count()) {
      map.segments[v].drivable = drivable[v];
    } else {
      copies[graph.segment_of[v]].push_back(v);
    }
  }

  add_labels(contract(graph.turns), map);
  add_snap_tree(map);
  map.copies = flatten(std::move(copies));
  map.turns = flatten(std::move(graph.turns));
  map.segment_of = std::move(graph.segment_of);
  return map;
}

}  // namespace shunlu
