#pragma once

#include <optional>

#include "roads/snapped_point.h"

namespace shunlu {

inline constexpr double kMinHeadingCosine = 0.5;

// Fills in the map's pieces and the tree of boxes over them.
void add_snap_tree(BuiltMap& map);

// How many boxes that makes.
size_t snap_tree_size(size_t piece_count);

// The nearest point of an open road within the radius. With a heading, only roads that run within
// 60 degrees of it count. A place beside a closed road passes over the dead ends that this leaves.
std::optional<SnappedPoint> snap(const Map& map, const SnapQuery& query, double radius_m);

// Says whether a position that was snapped on the map's own weights must snap again on these.
bool has_changed(const Map& map, const EdgePosition& position);

// Such a point on these weights. None if no open road is left within the radius.
std::optional<SnappedPoint> reweighted(const Map& map, const SnappedPoint& point, double radius_m);

// The point of a link that is nearest to some place.
struct Projection {
  Index link;
  double along_m;
  Point point;
  Point line;  // the piece that it lies on, in the link's direction
  double distance_m2;
};

// One for each stretch of drivable road within the radius that is long enough to stand on.
Vector<Projection> project_nearby(const Map& map, Point place, double radius_m);

// Whether a car may drive there within 60 degrees of a heading, which is a unit vector.
bool runs_along(const Map& map, const Projection& projection, Point heading);

// With a heading, the road must run along it.
SnappedPoint point_at(const Map& map, const Projection& projection, std::optional<Point> heading);

double length_m(const Map& map, Index link);

// The point so far along a link, to the nearest decimetre. The car may face any open direction.
SnappedPoint point_on(const Map& map, Index link, double along_m);

// The same point, at which the car can face only that direction of its link.
SnappedPoint directed(const Map& map, SnappedPoint point, Index direction);

// Moved along its link, if need be, to where it does not stand on a junction.
Projection clear_of_junctions(const Map& map, Projection projection);

// Gives the heading of a car at a snapped point that has one.
double heading_deg_at(const Map& map, const SnappedPoint& snapped);

}  // namespace shunlu
