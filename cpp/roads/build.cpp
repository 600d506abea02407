#include "roads/build.h"

#include <algorithm>

#include "roads/cell_tree.h"
#include "roads/customization.h"
#include "roads/drivable.h"
#include "roads/snapping.h"

namespace shunlu {
namespace {

// A Cost holds little more. Only a misplaced node makes such a segment, so it is left out.
constexpr double kMaxSegmentS = 1e6, kMaxSegmentM = 1e7;

void add_shapes(const Streets& streets, BuiltMap& map) {
  map.shapes.starts.assign(streets.shapes.starts.begin(), streets.shapes.starts.end());
  auto& points = map.shapes.items;
  points.reserve(streets.shapes.items.size());
  for (Index link = 0; link < streets.shapes.size(); ++link) {
    for (const LatLng place : streets.shapes[link]) {
      const Point point = to_space(place);
      const bool is_first = points.size() == streets.shapes.starts[link];
      points.push_back(
          {point, is_first ? 0 : points.back().along_m + length(point - points.back().point)});
    }
  }
}

Vector<float> usable_speeds_kmh(const Streets& streets, const BuiltMap& map) {
  Vector<float> speeds_kmh(streets.speed_kmh.begin(), streets.speed_kmh.end());
  for (Index segment = 0; segment < speeds_kmh.size(); ++segment) {
    const double length_m = map.shapes[link_of(segment)].end()[-1].along_m;
    if (length_m > std::min(kMaxSegmentM, kMaxSegmentS * speeds_kmh[segment] / 3.6))
      speeds_kmh[segment] = 0;
  }
  return speeds_kmh;
}

void add_segments(const Streets& streets, BuiltMap& map) {
  Vector<Vector<Index>> exits;
  for (Index segment = 0; segment < streets.segment_count(); ++segment) {
    const double length_m = map.shapes[link_of(segment)].end()[-1].along_m;
    const double speed_mps = streets.is_open(segment) ? streets.speed_kmh[segment] / 3.6 : 1;
    const double duration_s = std::clamp(length_m / speed_mps, kMinSegmentS, kMaxSegmentS);
    const Cost cost = Cost::of(duration_s, std::min(length_m, kMaxSegmentM));
    const Index junction = streets.start_junction[segment];
    map.segments.push_back({cost, junction, false, streets.may_stop[link_of(segment)]});
    if (exits.size() <= junction) exits.resize(junction + 1);
    exits[junction].push_back(segment);
  }
  map.exits = flatten(std::move(exits));
}

void add_turns(const Streets& streets, BuiltMap& map) {
  TurnGraph graph = make_turn_graph(streets, map);
  const auto drivable = keep_drivable(graph, streets.ends_only);
  Vector<Vector<Index>> copies(streets.segment_count());
  for (Index v = 0; v < graph.segment_of.size(); ++v) {
    if (v < streets.segment_count()) {
      map.segments[v].drivable = drivable[v];
    } else {
      copies[graph.segment_of[v]].push_back(v);
    }
  }
  map.copies = flatten(std::move(copies));
  map.turns = flatten(std::move(graph.turns));
  map.segment_of = std::move(graph.segment_of);
}

}  // namespace

BuiltMap build_map(Streets streets) {
  BuiltMap map;
  add_shapes(streets, map);
  const Vector<float> speeds_kmh = usable_speeds_kmh(streets, map);
  streets.speed_kmh = span_of(speeds_kmh);
  add_segments(streets, map);
  add_turns(streets, map);
  add_cells(map);
  add_own_weights(map);
  add_snap_tree(map);
  return map;
}

}  // namespace shunlu
