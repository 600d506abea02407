#pragma once

#include <optional>

#include "roads/anchor.h"

namespace shunlu {

// Fills in the map's pieces and the tree of boxes over them.
void add_snap_tree(BuiltMap& map);

// How many boxes that makes.
size_t snap_tree_size(size_t piece_count);

// The nearest point of a drivable road within the radius. With a heading, only roads that run
// within 60 degrees of it count.
std::optional<Anchor> snap(const Map& map, LatLng place, std::optional<double> heading_deg,
                           double radius_m);

}  // namespace shunlu
