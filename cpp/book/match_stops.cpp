#include "book/match_stops.h"

namespace shunlu {

SnappedPoint stop_of(const Trip& trip, const Order& order, End end, size_t stop, size_t index) {
  if (!order.candidates) return order.door(end);
  if (stop < order.candidates->count(end)) return order.candidates->point(end, stop);
  return trip.places[index];
}

SnappedPoint stop_of(const Match& match, End end) {
  return stop_of(*match.trip, *match.order, end, match.stops[end],
                 end == kPickup ? match.pickup_index : match.dropoff_index);
}

StopPlace place_of(const Match& match, End end) {
  const Order& order = *match.order;
  if (order.candidates && !order.two_way_ends)
    return place_of(match.trip->map, stop_of(match, end));
  StopPlace place{to_lat_lng(end == kPickup ? order.start : order.end),
                  order.doors[end].heading_deg};
  if (order.two_way_ends >> end & 1)
    place.heading_deg = std::fmod(place.heading_deg + 180 * match.stops[end], 360.f);
  return place;
}

Vector<SnappedPoint> places_with(const Match& match) {
  Vector<SnappedPoint> places = match.trip->places;
  places.insert(places.begin() + 1 + match.pickup_index, stop_of(match, kPickup));
  places.insert(places.begin() + 1 + match.dropoff_index, stop_of(match, kDropoff));
  return places;
}

double offered_within_m(const Trip& trip, const Order& order, End end, StopPlace offered) {
  double least_m = INFINITY;
  const auto consider = [&](const SnappedPoint& stop) {
    least_m = std::min(least_m, mismatch_m(place_of(trip.map, stop), offered));
  };
  if (const CandidateStops* const candidates = order.candidates.get()) {
    for (size_t i = 0; i < candidates->count(end); ++i) consider(candidates->point(end, i));
    for (size_t i = 1; i <= trip.stops.size(); ++i)
      if (candidates->may_walk_to(end, trip.places[i].point)) consider(trip.places[i]);
  } else {
    consider(order.door(end));
  }
  return least_m <= kSameStopM ? least_m + 0.01 : -1;
}

}  // namespace shunlu
