#pragma once

#include "roads/live_cost.h"
#include "roads/upward_search.h"

namespace shunlu {

inline constexpr int64_t kAnyMs = INT64_MAX;

// A one-to-many query: the fastest routes from one place to everywhere (kOut), or from everywhere
// to it (kIn). It is PHAST (Delling, Goldberg, Nowatzyk and Werneck): an upward search, then a
// sweep down the hierarchy. The sweep is lazy, and takes only the cells above the places asked for.
//
// It owns scratch memory, so each thread keeps a query of its own and resets it for each search.
class OneToManyQuery {
 public:
  // A route that takes longer than `within_ms` may come out longer still, or as unreachable.
  void reset(const Map& map, const EdgePosition& place, Side side, int64_t within_ms = kAnyMs);

  // Equals `route_cost` between the two places.
  Cost cost(const EdgePosition& other) {
    if (!is_at_hand(other)) return cost_in_general(other);
    // Without branches, which would often be guessed wrong.
    return least(through(other, 0).or_unreachable(other.faces[0]),
                 through(other, 1).or_unreachable(other.faces[1]));
  }
  // The same for a place on a two-way link, if the car must face in that direction there.
  Cost cost(const EdgePosition& other, Index direction) {
    return is_at_hand(other) ? through(other, direction) : cost_in_general(other.facing(direction));
  }

  // The cost between the place and the start of a vertex.
  Cost at(Index vertex) {
    const Location location = map_->locations[vertex];
    const bool is_known = location.cell != kNone && is_swept(location.cell);
    return is_known ? costs_in(location.cell)[location.rank]
                    : sweep_to(location.cell, location.rank);
  }
  // Calls `on(item, cost)` for the `location()` of each. It keeps the scratch memory's address in
  // a register, which `on` would otherwise force it to read again.
  template <class Item, class Visitor>
  void for_each_at(Span<Item> items, Visitor&& on) {
    const Index* const firsts = swept_.firsts.data();
    const Cost* costs = swept_.arena.at(0);
    for (const Item& item : items) {
      const Location location = item.location();
      const Index first = firsts[location.cell];
      if (__builtin_expect(first != kNone, true)) {
        on(item, costs[first + location.rank]);
      } else {
        on(item, sweep_to(location.cell, location.rank));
        costs = swept_.arena.at(0);
      }
    }
  }
  // The same as `at` for a vertex of the place's own link, by a route that turns out of it first.
  [[gnu::cold]] Cost around(Location location);
  const EdgePosition& place() const { return place_; }

  // Nothing outside this cell is within reach.
  Index top() const { return top_; }
  bool is_swept(Index cell) const { return swept_.has(cell); }
  // Sweeps the highest cell that is not yet swept on the way down to `cell`, and gives it. `cell`
  // lies in the top one, and is not swept.
  Index sweep_towards(Index cell);
  // The costs of a swept cell, by rank.
  const Cost* costs_in(Index cell) const { return swept_[cell]; }

 private:
  bool is_at_hand(const EdgePosition& other) const {
    return other.is_plain() && other.link != place_.link && is_swept(other.cell);
  }
  Cost through(const EdgePosition& other, Index direction) const {
    const Cost offset = other.offset[direction];
    return costs_in(other.cell)[other.ranks[direction]] +
           (side_ == kOut ? offset : Cost() - offset);
  }
  Cost cost_in_general(const EdgePosition& other);
  Cost sweep_to(Index cell, uint32_t rank);
  void sweep(Index cell);

  const Map* map_ = nullptr;
  EdgePosition place_{};
  Side side_ = kOut;
  Index top_ = 0;
  std::optional<Cost> around_[2];  // by direction
  UpwardSearch upward_;
  CellCosts<Cost> swept_;
};

// It also tells how much of each route is measured.
class LiveQuery : public OneToManyQuery {
 public:
  void reset(const Map& map, const EdgePosition& place, Side side, int64_t within_ms = kAnyMs) {
    OneToManyQuery::reset(map, place, side, within_ms);
    live_map_ = map.tagged ? &map : nullptr;
    if (live_map_) tagged_.reset(*map.tagged, tagged(map, place), side, within_ms);
  }

  // Equals `live_route_cost` between the two places.
  LiveCost live_cost(const EdgePosition& other) { return with_measured(cost(other), other); }
  LiveCost with_measured(Cost cost, const EdgePosition& other) {
    return live_map_ ? LiveCost::of_tagged(cost, tagged_.cost(tagged(*live_map_, other))) : cost;
  }

 private:
  const Map* live_map_ = nullptr;
  OneToManyQuery tagged_;
};

}  // namespace shunlu
