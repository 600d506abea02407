#pragma once

#include "roads/anchor.h"

namespace shunlu {

// Just enough of an anchor to bound its travel times from below.
struct Mark {
  Index link;  // kNone where the link does not tell the whole story
  int32_t offset_ms[2];
};

inline Mark mark_of(const Anchor& anchor) {
  return {anchor.is_plain ? anchor.link : kNone,
          {static_cast<int32_t>(anchor.offset[0].duration_ms()),
           static_cast<int32_t>(anchor.offset[1].duration_ms())}};
}

// The fastest roads from one place to everywhere, or from everywhere to it. It owns scratch memory
// the size of the map, so a thread keeps its own and aims it again for each query.
class Reach {
 public:
  enum Direction { kFrom, kTo };

  // Few lookups each scan a label. For many, one sweep down the hierarchy answers them all.
  void aim(const Map& map, const Anchor& place, Direction direction, size_t expected_lookups);

  // Equals `route_cost` between the two places.
  Cost cost(const Anchor& other) const;

  // Never more than `cost`, and nearly always equal to it.
  int64_t at_least_ms(const Mark& other) const {
    if (other.link == kNone) return 0;
    const int64_t sign = direction_ == kFrom ? 1 : -1;
    const int64_t along = at(2 * other.link).duration_ms() + sign * other.offset_ms[0];
    const int64_t against = at(2 * other.link + 1).duration_ms() + sign * other.offset_ms[1];
    return along < against ? along : against;
  }

 private:
  Cost at(Index vertex) const { return swept_ ? best_[vertex] : through_hubs(vertex); }
  Cost through_hubs(Index vertex) const;

  const Map* map_ = nullptr;
  Anchor place_{};
  Direction direction_ = kFrom;
  bool swept_ = false;
  Vector<Cost> best_;  // by vertex: the place's hubs, and after a sweep all vertices
  Vector<Index> hubs_;
};

// Row by row, one for each origin.
Vector<Cost> cost_table(const Map& map, const Vector<Anchor>& origins,
                        const Vector<Anchor>& destinations);

}  // namespace shunlu
