// The hour's factor does not apply to live speeds, so a route on them has two kinds of time.
#pragma once

#include "roads/snapped_point.h"

namespace shunlu {

// A cost, and the part of its duration that is *measured*: driven at live speeds. It compares as
// its cost does, and never turns into one by itself, which would lose that part unnoticed.
class LiveCost {
 public:
  LiveCost() = default;
  LiveCost(Cost cost, int64_t measured_ms = 0) : measured_ms(measured_ms), cost_(cost) {}

  static LiveCost unreachable() { return Cost::unreachable(); }
  // `tagged` is the cost of the same route on the map's `tagged` weights.
  static LiveCost of_tagged(Cost cost, Cost tagged) {
    if (!cost.reachable() || !tagged.reachable()) return cost;
    // A stop that a closure cuts off keeps the map's own offsets, so a cost from it may be
    // negative.
    const int64_t tag_ms = tagged.distance_dm() - cost.distance_dm();
    return {cost, std::max<int64_t>(std::min(tag_ms, cost.duration_ms()), 0)};
  }

  Cost cost() const { return cost_; }
  bool reachable() const { return cost_.reachable(); }
  int64_t duration_ms() const { return cost_.duration_ms(); }
  double duration_s() const { return cost_.duration_s(); }
  double distance_m() const { return cost_.distance_m(); }
  double measured_share() const { return measured_ms ? 1.0 * measured_ms / duration_ms() : 0; }

  LiveCost operator+(LiveCost other) const {
    return {cost_ + other.cost_, measured_ms + other.measured_ms};
  }
  LiveCost operator-(LiveCost other) const {
    return {cost_ - other.cost_, measured_ms - other.measured_ms};
  }
  LiveCost& operator+=(LiveCost other) { return *this = *this + other; }
  bool operator<(LiveCost other) const { return cost_ < other.cost_; }

  int64_t measured_ms;

 private:
  Cost cost_;
};

// The same position on the map's `tagged` weights.
inline EdgePosition tagged(const Map& map, EdgePosition position) {
  for (const Index direction : {0, 1}) {
    const SegmentChange* const change = map.change_of(2 * position.link + direction);
    if (!change || change->measured_ms == 0) continue;
    Cost& offset = position.offset[direction];
    offset += Cost::of_dm(change->measured_ms * offset.duration_ms() / change->cost.duration_ms());
  }
  return position;
}

}  // namespace shunlu
