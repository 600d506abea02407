#include "roads/one_to_many.h"

#include <algorithm>

#include "roads/route.h"

namespace shunlu {

PackedPosition::PackedPosition(const EdgePosition& position) {
  const auto [least_ms, most_ms] = std::minmax({position.offset[!position.faces[0]].duration_ms(),
                                                position.offset[position.faces[1]].duration_ms()});
  if (!position.is_plain || most_ms / kTickMs >= UINT16_MAX) return;
  entry = position.link + 1;
  least_offset_ticks = static_cast<uint16_t>(least_ms / kTickMs);
  most_offset_ticks = static_cast<uint16_t>(most_ms / kTickMs + 1);
}

bool pays_to_sweep(const Map& map, size_t lookups) {
  const size_t hubs_per_lookup = 2 * map.hubs_in.items.size() / map.segment_of.size();
  return lookups * hubs_per_lookup > map.sweep_in.size();
}

void OneToManyQuery::reset(const Map& map, const EdgePosition& place, Direction direction,
                           size_t expected_lookups) {
  const size_t vertex_count = map.segment_of.size();
  const auto sweep = direction == kFrom ? map.sweep_in : map.sweep_out;
  const bool will_sweep = pays_to_sweep(map, expected_lookups);
  if (swept_ || best_.size() != vertex_count + 1) {
    best_.assign(vertex_count + 1, Cost::unreachable());
  } else {
    for (const Index hub : hubs_) best_[hub] = Cost::unreachable();
  }
  for (const Index hub : hubs_) may_be_hub_[hub % may_be_hub_.size()] = false;
  hubs_.clear();
  map_ = &map;
  place_ = place;
  direction_ = direction;

  for_each_hub(map, place, direction, [&](Index hub, Cost) { __builtin_prefetch(&best_[hub]); });
  for_each_hub(map, place, direction, [&](Index hub, Cost cost) {
    best_[hub] = least(best_[hub], cost);
    hubs_.push_back(hub);
  });
  swept_ = will_sweep;
  if (!swept_) {
    for (const Index hub : hubs_) may_be_hub_[hub % may_be_hub_.size()] = true;
    return;
  }
  Cost* const best = best_.data();
#pragma GCC unroll 4
  for (const SweepArc& arc : sweep) {
    prefetch_ahead(&arc);
    best[arc.lower] = least(best[arc.lower], best[arc.higher] + arc.cost);
  }
}

LowerBounds OneToManyQuery::lower_bounds(int64_t within_ms) {
  if (swept_) {
    lower_bounds_.resize(map_->patches.of_entry.size());
    int32_t* const lower_bounds = lower_bounds_.data();
    const Cost* const best = best_.data();
    lower_bounds[0] = 0;
    for (size_t link = 0, count = lower_bounds_.size() - 1; link < count; ++link)
      lower_bounds[link + 1] =
          std::min(best[2 * link].coarse_duration(), best[2 * link + 1].coarse_duration());
    return {lower_bounds, nullptr};
  }
  const Patches& patches = map_->patches;
  const auto beyond = static_cast<int32_t>(std::clamp<int64_t>(
      within_ms / Cost::kCoarseMs + 1, 0, Cost::unreachable().coarse_duration()));
  lower_bounds_.assign(patches.count, beyond);
  lower_bounds_[0] = 0;
  std::sort(hubs_.begin(), hubs_.end());
  hubs_.erase(std::unique(hubs_.begin(), hubs_.end()), hubs_.end());
  for (const Index hub : hubs_) {
    const int32_t to_hub = best_[hub].coarse_duration();
    for (const NearPatch near : (direction_ == kFrom ? patches.from_hub : patches.to_hub)[hub]) {
      if (to_hub + near.coarse_duration >= beyond) break;
      lower_bounds_[near.patch] =
          std::min(lower_bounds_[near.patch], to_hub + near.coarse_duration);
    }
  }
  return {lower_bounds_.data(), patches.of_entry.data()};
}

Cost OneToManyQuery::through_hubs(Index vertex) const {
  Cost best = Cost::unreachable();
  const auto nowhere = static_cast<Index>(best_.size() - 1);
  for (const Arc& hub : (direction_ == kFrom ? map_->hubs_in : map_->hubs_out)[vertex]) {
    // By arithmetic, since a branch would often be guessed wrong.
    const Index kept = may_be_hub_[hub.vertex % may_be_hub_.size()];
    best = least(best, best_[nowhere + kept * (hub.vertex - nowhere)] + hub.cost());
  }
  return best;
}

void OneToManyQuery::prefetch(const EdgePosition& other) const {
  for (const Index way : {0, 1}) {
    if (!other.faces[way]) continue;
    const auto label = (direction_ == kFrom ? map_->hubs_in : map_->hubs_out)[2 * other.link + way];
    for (size_t i = 0; i < label.size(); i += 64 / sizeof(Arc)) __builtin_prefetch(&label[i]);
  }
}

Cost OneToManyQuery::cost(const EdgePosition& other) const {
  if (are_neighbours(place_, other))
    return direction_ == kFrom ? route_cost(*map_, place_, other)
                               : route_cost(*map_, other, place_);
  Cost best = Cost::unreachable();
  if (other.is_plain && swept_) {
    // The same as below, without branches that would often be guessed wrong.
    for (const Index way : {0, 1}) {
      const Cost offset = direction_ == kFrom ? other.offset[way] : Cost() - other.offset[way];
      const Cost cost = best_[2 * other.link + way] + offset;
      best = least(best, cost.or_unreachable(other.faces[way]));
    }
  } else if (direction_ == kFrom) {
    for_each_arrival(*map_, other, [&](Index v, Cost ahead) { best = least(best, at(v) + ahead); });
  } else {
    for_each_departure(*map_, other,
                       [&](Index v, Cost behind) { best = least(best, at(v) - behind); });
  }
  return best;
}

Vector<Cost> cost_table(const Map& map, const Vector<SnappedPoint>& origins,
                        const Vector<SnappedPoint>& destinations) {
  thread_local OneToManyQuery query;
  Vector<Cost> costs;
  for (const SnappedPoint& origin : origins) {
    query.reset(map, origin, OneToManyQuery::kFrom, destinations.size());
    for (const SnappedPoint& destination : destinations) costs.push_back(query.cost(destination));
  }
  return costs;
}

}  // namespace shunlu
