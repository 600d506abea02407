#include "roads/batched_sweep.h"

#include "roads/route.h"

namespace shunlu {

void BatchedSweep::reset(const Map& map, Span<SnappedPoint> places,
                         OneToManyQuery::Direction direction) {
  map_ = &map;
  places_ = places;
  direction_ = direction;
  pairs_.assign((map.segment_of.size() + 1) / 2,
                {{SimdTimes::all(INFINITY), SimdTimes::all(INFINITY)}});
  for (size_t lane = 0; lane < places.size(); ++lane) {
    for_each_hub(map, places[lane], direction, [&](Index hub, Cost cost) {
      at(hub).set(lane, std::min<float>(at(hub)[lane], cost.duration_ms()));
    });
  }
  for (const SweepArc& arc : direction == OneToManyQuery::kFrom ? map.sweep_in : map.sweep_out) {
    prefetch_ahead(&arc);
    at(arc.lower) = least(at(arc.lower), at(arc.higher) + arc.cost.duration_ms());
  }
}

SimdTimes BatchedSweep::times_ms(const EdgePosition& other) const {
  SimdTimes best = SimdTimes::all(INFINITY);
  if (direction_ == OneToManyQuery::kFrom) {
    for_each_arrival(*map_, other,
                     [&](Index v, Cost ahead) { best = least(best, at(v) + ahead.duration_ms()); });
  } else {
    for_each_departure(*map_, other, [&](Index v, Cost behind) {
      best = least(best, at(v) + -behind.duration_ms());
    });
  }
  for (size_t lane = 0; lane < places_.size(); ++lane) {
    const EdgePosition& place = places_[lane];
    if (!are_neighbours(place, other)) continue;
    const Cost cost = direction_ == OneToManyQuery::kFrom ? route_cost(*map_, place, other)
                                                          : route_cost(*map_, other, place);
    best.set(lane, cost.reachable() ? cost.duration_ms() : INFINITY);
  }
  return best;
}

}  // namespace shunlu
