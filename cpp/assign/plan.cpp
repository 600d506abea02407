#include "assign/plan.h"

#include "book/match_stops.h"
#include "roads/route.h"

namespace shunlu {

Placement Placement::of(const Match& match) {
  const auto dm = [](float walk_m) { return static_cast<uint16_t>(10 * walk_m + 0.5f); };
  return {match.pickup_time_s,
          {match.stops[kPickup], match.stops[kDropoff]},
          {dm(match.pickup_walk_m), dm(match.dropoff_walk_m)},
          {static_cast<uint8_t>(match.pickup_index), static_cast<uint8_t>(match.dropoff_index)}};
}

NewRider NewRider::of(const Match& match, double max_shift_s) {
  const Placement placement = Placement::of(match);
  return {booked_id_of(*match.order),
          {match.pickup_index, match.dropoff_index},
          {place_of(match, kPickup), place_of(match, kDropoff)},
          {placement.walks_dm[kPickup] / 10.0, placement.walks_dm[kDropoff] / 10.0},
          match.detour_s,
          match.detour_m,
          std::isinf(max_shift_s) ? std::nullopt : std::optional(match.pickup_time_s)};
}

void Plan::reset(const Trip& trip, double now_s) {
  trip_ = trip;
  itinerary_.reset();
  now_s_ = now_s;
  before_ = trip.remaining();
  rider_count_ = 0;
}

void Plan::add(const Order& order, const Placement& placement, double max_shift_s,
               HubLabels* labels) {
  Trip& trip = *trip_;
  itinerary_.reset();
  if (rider_count_ == copies_.size()) copies_.push_back(std::make_shared<Order>(order));
  Order& booked = *copies_[rider_count_] = order;
  static_cast<Ride&>(booked) =
      order.at_stops(placement.walks_dm[kPickup], placement.walks_dm[kDropoff], now_s_);
  booked.order = &booked;
  // A car under way may have been at the pickup before it was booked.
  if (trip.is_under_way) booked.earliest_s = std::clamp(now_s_, booked.earliest_s, booked.latest_s);
  booked.set_window({booked.earliest_s, booked.latest_s, placement.pickup_time_s - max_shift_s,
                     placement.pickup_time_s + max_shift_s});
  const auto rider = static_cast<Index>(trip.booked.size());
  trip.booked.push_back(copies_[rider_count_++]);

  const SnappedPoint points[] = {
      stop_of(trip, order, kPickup, placement.stops[kPickup], placement.indices[kPickup]),
      stop_of(trip, order, kDropoff, placement.stops[kDropoff], placement.indices[kDropoff])};
  for (const End end : kEnds) {
    const size_t index = placement.indices[end];
    trip.stops.insert(trip.stops.begin() + index, {rider, end == kPickup, std::nullopt});
    trip.places.insert(trip.places.begin() + index + 1, points[end]);
    trip.legs.insert(trip.legs.begin() + index, LiveCost());
  }
  const auto is_new = [&](size_t stop) {
    return stop < trip.stops.size() && trip.stops[stop].rider == rider;
  };
  for (size_t leg = 0; leg < trip.legs.size(); ++leg) {
    if (!is_new(leg) && !is_new(leg - 1)) continue;
    const EdgePosition &from = trip.places[leg], &to = trip.places[leg + 1];
    trip.legs[leg] = labels ? labels->cost(from, to) : live_route_cost(*trip.map, from, to);
  }
}

double Plan::added_s() {
  const Itinerary& planned = itinerary();
  return std::max(planned.scaled_s(planned.departure_factor(), trip_->remaining() - before_), 0.0);
}

}  // namespace shunlu
