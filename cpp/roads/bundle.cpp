#include "roads/bundle.h"

#include "roads/route.h"

namespace shunlu {

void Bundle::aim(const Map& map, Span<Anchor> places, Reach::Direction direction) {
  map_ = &map;
  places_ = places;
  direction_ = direction;
  pairs_.assign((map.segment_of.size() + 1) / 2, {{Lanes::all(INFINITY), Lanes::all(INFINITY)}});
  for (size_t lane = 0; lane < places.size(); ++lane) {
    for_each_hub(map, places[lane], direction, [&](Index hub, Cost cost) {
      at(hub).set(lane, std::min<float>(at(hub)[lane], cost.duration_ms()));
    });
  }
  for (const SweepArc& arc : direction == Reach::kFrom ? map.sweep_in : map.sweep_out) {
    prefetch_ahead(&arc);
    at(arc.lower) = least(at(arc.lower), at(arc.higher) + arc.cost.duration_ms());
  }
}

Lanes Bundle::times_ms(const Spot& other) const {
  Lanes best = Lanes::all(INFINITY);
  if (direction_ == Reach::kFrom) {
    for_each_arrival(*map_, other,
                     [&](Index v, Cost ahead) { best = least(best, at(v) + ahead.duration_ms()); });
  } else {
    for_each_departure(*map_, other, [&](Index v, Cost behind) {
      best = least(best, at(v) + -behind.duration_ms());
    });
  }
  for (size_t lane = 0; lane < places_.size(); ++lane) {
    const Spot& place = places_[lane];
    if (!are_neighbours(place, other)) continue;
    const Cost cost = direction_ == Reach::kFrom ? route_cost(*map_, place, other)
                                                 : route_cost(*map_, other, place);
    best.set(lane, cost.reachable() ? cost.duration_ms() : INFINITY);
  }
  return best;
}

}  // namespace shunlu
