#pragma once

#include "walking/network.h"

namespace shunlu {

// A link as the importer hands it over. Its shape is a run of points, which name their nodes.
struct ImportedWalkLink {
  Index first_point, last_point;
  Index junctions[2];
  Index road;        // or kNone
  Index road_point;  // the map's shape point at which it starts
  Index flags;
};

// `clear_dm` says by junction how far from it a stop must be.
WalkArrays<Vector> build_walking_network(const Map& map, Span<ImportedWalkLink> links,
                                         Span<Index> node_of_point, Span<LatLng> nodes,
                                         Span<uint8_t> clear_dm);

}  // namespace shunlu
