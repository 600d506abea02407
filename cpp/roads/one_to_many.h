#pragma once

#include <array>

#include "roads/snapped_point.h"

namespace shunlu {

// An EdgePosition in eight bytes: just enough to bound its travel times from below.
struct PackedPosition {
  static constexpr int32_t kTickMs = 128;

  explicit PackedPosition(const EdgePosition& position);

  Index entry = 0;  // the link plus 1; 0 where the link does not tell the whole story
  uint16_t least_offset_ticks = 0, most_offset_ticks = 0;
};

// Lower bounds on the times between one place and any other, in milliseconds. After a sweep they
// are nearly exact on one-way roads, and short by less than the link's own time on the others.
// Without one they are those of the link's patch.
struct LowerBounds {
  const int32_t* coarse_durations;
  const Index* patch_of_entry;  // null after a sweep

  int32_t at(Index entry) const {
    return coarse_durations[patch_of_entry ? patch_of_entry[entry] : entry];
  }
  int64_t to(PackedPosition end) const {
    return Cost::kCoarseMs * at(end.entry) + PackedPosition::kTickMs * end.least_offset_ticks;
  }
  int64_t from(PackedPosition start) const {
    return Cost::kCoarseMs * at(start.entry) - PackedPosition::kTickMs * start.most_offset_ticks;
  }
};

// A one-to-many query: the fastest routes from one place to everywhere, or from everywhere to it.
// With few targets it scans hub labels. With many it runs PHAST (Delling, Goldberg, Nowatzyk and
// Werneck), which is one linear sweep down the contraction hierarchy.
//
// It owns scratch memory the size of the map, so each thread keeps a query of its own and resets
// it for each search.
class OneToManyQuery {
 public:
  enum Direction { kFrom, kTo };

  void reset(const Map& map, const EdgePosition& place, Direction direction,
             size_t expected_lookups);

  // Equals `route_cost` between the two places.
  Cost cost(const EdgePosition& other) const;

  // Starts to fetch the labels that `cost` would read.
  void prefetch(const EdgePosition& other) const;

  bool is_swept() const { return swept_; }

  // For a place further than `within_ms`, the bound may be no tighter than `within_ms`.
  LowerBounds lower_bounds(int64_t within_ms);

 private:
  Cost at(Index vertex) const { return swept_ ? best_[vertex] : through_hubs(vertex); }
  Cost through_hubs(Index vertex) const;

  const Map* map_ = nullptr;
  EdgePosition place_{};
  Direction direction_ = kFrom;
  bool swept_ = false;
  // By vertex: the place's hubs, and after a sweep all vertices. The last is never reached.
  Vector<Cost> best_;
  Vector<Index> hubs_;
  // By a vertex's low bits. It stays in the cache, where `best_` of a large map would not.
  std::array<bool, 1 << 14> may_be_hub_{};
  Vector<int32_t> lower_bounds_;
};

// Few lookups each scan a label. For many, one sweep down the hierarchy answers them all.
bool pays_to_sweep(const Map& map, size_t lookups);

// Estimates how many of a search's candidates pass the lower bounds of their patches and are looked
// up.
inline size_t expected_lookups_for(size_t candidates) { return candidates / 8; }

// Costs by vertex cannot tell whether such a place is ahead or behind.
inline bool are_neighbours(const EdgePosition& a, const EdgePosition& b) {
  return a.link == b.link || (a.junction != kNone && a.junction == b.junction);
}

// Calls `on(hub, cost)` for the labels of each way to leave the place, or to reach it.
template <class Visitor>
void for_each_hub(const Map& map, const EdgePosition& place, OneToManyQuery::Direction direction,
                  Visitor&& on) {
  const auto each_of = [&](Span<Arc> label, Cost shift) {
    for (const Arc& hub : label) on(hub.vertex, hub.cost() + shift);
  };
  if (direction == OneToManyQuery::kFrom) {
    for_each_departure(map, place,
                       [&](Index v, Cost behind) { each_of(map.hubs_out[v], Cost() - behind); });
  } else {
    for_each_arrival(map, place, [&](Index v, Cost ahead) { each_of(map.hubs_in[v], ahead); });
  }
}

// Row by row, one for each origin.
Vector<Cost> cost_table(const Map& map, const Vector<SnappedPoint>& origins,
                        const Vector<SnappedPoint>& destinations);

}  // namespace shunlu
