// Orders and trips are snapped and costed on the map's own weights. These give them on others.
#pragma once

#include "book/trip.h"

namespace shunlu {

// Null where a closure leaves no route from the pickup to the drop-off.
OrderPtr reweighted(const Map& map, const Order& order, double snap_radius_m);

// It lists the places that the car cannot reach, whose legs keep the map's own costs.
TripPtr reweighted(const Map& map, const Trip& trip, double snap_radius_m);

}  // namespace shunlu
