#include "roads/reach.h"

#include "roads/route.h"

namespace shunlu {

void Reach::aim(const Map& map, const Anchor& place, Direction direction, size_t expected_lookups) {
  const size_t vertex_count = map.segment_of.size();
  if (swept_ || best_.size() != vertex_count) {
    best_.assign(vertex_count, Cost::unreachable());
  } else {
    for (const Index hub : hubs_) best_[hub] = Cost::unreachable();
  }
  hubs_.clear();
  map_ = &map;
  place_ = place;
  direction_ = direction;

  const auto seed = [&](Span<Arc> label, Cost shift) {
    for (const Arc& hub : label) {
      best_[hub.vertex] = least(best_[hub.vertex], hub.cost() + shift);
      hubs_.push_back(hub.vertex);
    }
  };
  if (direction == kFrom) {
    for_each_departure(map, place,
                       [&](Index v, Cost behind) { seed(map.hubs_out[v], Cost() - behind); });
  } else {
    for_each_arrival(map, place, [&](Index v, Cost ahead) { seed(map.hubs_in[v], ahead); });
  }

  const auto sweep = direction == kFrom ? map.sweep_in : map.sweep_out;
  const size_t hubs_per_lookup = 2 * map.hubs_in.items.size() / vertex_count;
  swept_ = expected_lookups * hubs_per_lookup > sweep.size();
  if (!swept_) return;
  Cost* const best = best_.data();
  for (const SweepArc& arc : sweep)
    best[arc.lower] = least(best[arc.lower], best[arc.higher] + arc.cost);
}

Cost Reach::through_hubs(Index vertex) const {
  Cost best = Cost::unreachable();
  for (const Arc& hub : (direction_ == kFrom ? map_->hubs_in : map_->hubs_out)[vertex])
    best = least(best, best_[hub.vertex] + hub.cost());
  return best;
}

Cost Reach::cost(const Anchor& other) const {
  // Costs by vertex cannot tell whether a place on the same link is ahead or behind.
  if (other.link == place_.link || (other.junction != kNone && other.junction == place_.junction))
    return direction_ == kFrom ? route_cost(*map_, place_, other)
                               : route_cost(*map_, other, place_);
  Cost best = Cost::unreachable();
  if (direction_ == kFrom) {
    for_each_arrival(*map_, other, [&](Index v, Cost ahead) { best = least(best, at(v) + ahead); });
  } else {
    for_each_departure(*map_, other,
                       [&](Index v, Cost behind) { best = least(best, at(v) - behind); });
  }
  return best;
}

Vector<Cost> cost_table(const Map& map, const Vector<Anchor>& origins,
                        const Vector<Anchor>& destinations) {
  thread_local Reach reach;
  Vector<Cost> costs;
  for (const Anchor& origin : origins) {
    reach.aim(map, origin, Reach::kFrom, destinations.size());
    for (const Anchor& destination : destinations) costs.push_back(reach.cost(destination));
  }
  return costs;
}

}  // namespace shunlu
