// Where the car of a match stops.
#pragma once

#include "book/match.h"
#include "book/trip.h"
#include "roads/stop_directions.h"

namespace shunlu {

// `stop` and `index` are as in a Match.
SnappedPoint stop_of(const Trip& trip, const Order& order, End end, size_t stop, size_t index);
SnappedPoint stop_of(const Match& match, End end);
StopPlace place_of(const Match& match, End end);

// The places of the trip's plan, with the order's two stops among them.
Vector<SnappedPoint> places_with(const Match& match);

// A booking that asks for that stop may have any that is no further from it than this, which is
// only the nearest. It is negative if the order has no such stop.
double offered_within_m(const Trip& trip, const Order& order, End end, StopPlace offered);

}  // namespace shunlu
