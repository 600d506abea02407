#include "book/gap_queries.h"

#include "book/deadline.h"

namespace shunlu {

struct GapQueries::Bounds {
  const GapQueries& all;
  const PackedPosition &pickup, &dropoff;

  int64_t leg(size_t gap) const { return all.legs_ms_[gap]; }
  int64_t to_pickup(size_t gap) const { return all.from_start_[gap].of_ms<kOut>(pickup); }
  int64_t to_dropoff(size_t gap) const { return all.from_start_[gap].of_ms<kOut>(dropoff); }
  int64_t from_pickup(size_t gap) const { return all.to_end_[gap].of_ms<kIn>(pickup); }
  int64_t from_dropoff(size_t gap) const { return all.to_end_[gap].of_ms<kIn>(dropoff); }
};

struct GapQueries::Roads {
  GapQueries& all;
  const Ride& ride;

  LiveCost to_pickup(size_t gap) const { return all.from_start_[gap].cost(ride.pickup); }
  LiveCost direct(size_t) const { return ride.live_direct(); }
  LiveCost to_dropoff(size_t gap) const { return all.from_start_[gap].cost(ride.dropoff); }
  LiveCost from_pickup(size_t gap) const { return all.to_end_[gap].cost(ride.pickup); }
  LiveCost from_dropoff(size_t gap) const { return all.to_end_[gap].cost(ride.dropoff); }
};

void GapQueries::reset(const Map& map, const Trip& trip) {
  map_ = &map, trip_ = &trip;
  walked_dm_.fill(0);
  for (size_t i = 0; i < trip.places.size(); ++i) junctions_[i] = trip.places[i].junction(map);
  gap_count_ = trip.gap_count();
  leg_count_ = trip.legs.size();
  budget_ = Budget(trip);
  cell_bounds_.reset(map, trip, budget_.ms);
  const int64_t within_ms = within_ms_ = longest_new_leg_ms(trip);
  for (size_t gap = 0; gap < gap_count_; ++gap) {
    check_deadline();
    legs_ms_[gap] = trip.leg(gap).duration_ms();
    from_start_[gap].reset(map, trip.places[gap], kOut, within_ms);
    if (gap < leg_count_) to_end_[gap].reset(map, trip.places[gap + 1], kIn, within_ms);
  }
}

inline bool GapQueries::refine(LowerBounds& bounds, Index cell) {
  if (!bounds.refine(cell)) return false;
  check_deadline_at_step(refinements_++);
  // The sweep of a leaf changes no cell's bounds.
  revision_ += !(bounds.is_refined(cell) && map_->is_leaf(cell));
  return true;
}

bool GapQueries::tighten(Index pickup, Index dropoff) {
  bool is_tighter = false;
  for (size_t gap = 0; gap < gap_count_; ++gap) {
    is_tighter |= refine(from_start_[gap], pickup);
    if (!budget_.has_destination) continue;
    is_tighter |= refine(to_end_[gap], dropoff);
    if (gap > 0) is_tighter |= refine(from_start_[gap], dropoff);
    if (gap + 1 < gap_count_) is_tighter |= refine(to_end_[gap], pickup);
  }
  return is_tighter;
}

bool GapQueries::refine(const OrderRow& row) {
  const Bounds bounds{*this, row.pickup, row.dropoff};
  while (shunlu::may_be_feasible(gap_count_, budget_, row.direct_ms, bounds))
    if (!tighten(row.pickup.cell, row.dropoff.cell)) return true;
  return false;
}

bool GapQueries::may_be_feasible(const PackedPosition& pickup, const PackedPosition& dropoff,
                                 const DoorSlack& slack) {
  const SlackBounds<Bounds> bounds{{*this, pickup, dropoff}, slack, within_ms_};
  while (shunlu::may_be_feasible(gap_count_, budget_, slack.direct_ms(), bounds))
    if (!tighten(pickup.cell, dropoff.cell)) return true;
  return false;
}

inline void GapQueries::note_bounds(Index cell) {
  cell_bounds_.renew(cell, revision_, [&](size_t gap) {
    return std::pair(from_start_[gap].of_cell_ms(cell) - legs_ms_[gap],
                     to_end_[gap].of_cell_ms(cell));
  });
}

// Tightens one query's bounds on a cell by a level, for `cell_bounds_` too.
inline bool GapQueries::refine_gap(size_t gap, Side side, Index cell) {
  LowerBounds& bounds = (side == kOut ? from_start_ : to_end_)[gap];
  const bool is_tighter = refine(bounds, cell);
  if (bounds.is_refined(cell) && !cell_bounds_.has_noted(cell, gap, side))
    cell_bounds_.note_sweep(cell, gap, side, bounds.exact().costs_in(cell), legs_ms_[gap]);
  return is_tighter;
}

// Calls `on(pickup_gap, dropoff_gap)` for each insertion that the tightest bounds leave within the
// budget, until it returns true. So a gap's queries sweep only where that gap may be used.
template <class Visitor>
bool GapQueries::any_insertion(const PackedPosition& pickup, const PackedPosition& dropoff,
                               int32_t direct_ms, Visitor&& on) {
  note_bounds(pickup.cell);
  note_bounds(dropoff.cell);
  const Bounds bounds{*this, pickup, dropoff};
  const Index from = pickup.cell, to = dropoff.cell;
  return cell_bounds_.any_insertion(pickup, dropoff, direct_ms, [&](size_t i, size_t j) {
    const auto noted = [&](Index cell, size_t gap, Side side) {
      return cell_bounds_.has_noted(cell, gap, side);
    };
    if (noted(from, i, kOut) & noted(to, j, kIn) &
        ((i == j) | (noted(from, i, kIn) & noted(to, j, kOut))))
      return on(i, j);
    for (bool is_tighter = true; added_ms(bounds, direct_ms, i, j) <= budget_.ms;) {
      if (!is_tighter) return on(i, j);
      is_tighter = refine_gap(i, kOut, from) | refine_gap(j, kIn, to) |
                   (i < j && refine_gap(i, kIn, from) | refine_gap(j, kOut, to));
    }
    return false;
  });
}

bool GapQueries::may_be_feasible(const OrderRow& row) {
  if (!budget_.has_destination) return refine(row);
  return any_insertion(row.pickup, row.dropoff, row.direct_ms, [](size_t, size_t) { return true; });
}

std::variant<Match, Reason> GapQueries::best_among_stops(const Itinerary& base, const Ride& ride) {
  if (const auto reason = first_obstacle_of_pair(base, ride)) return *reason;
  const Roads roads{*this, ride};
  CheapestInsertion cheapest(base, ride);
  cheapest.reject(budget_.reason());
  const auto consider = [&](size_t i, size_t j) {
    if (cheapest.may_pick_up(i, roads.to_pickup(i)))
      cheapest.consider(insertion_at(*trip_, roads, i, j));
    return false;
  };
  any_insertion(PackedPosition(ride.pickup), PackedPosition(ride.dropoff),
                static_cast<int32_t>(ride.direct.duration_ms()), consider);
  return cheapest.best();
}

std::variant<Match, Reason> GapQueries::best_insertion(const Itinerary& base, const Ride& ride) {
  const bool has_bounds = gap_count_ > 1 && budget_.has_destination;
  if (ride.has_candidates) {
    candidates_ = ride.order->candidates.get();
    if (!has_bounds) return candidate_search_.best_insertion(base, ride, *this);
    const PackedPosition pickup(ride.pickup), dropoff(ride.dropoff);
    const DoorSlack& slack = candidates_->slack;
    const GapBounds bounds(gap_count_, slack.direct_ms(),
                           SlackBounds<Bounds>{{*this, pickup, dropoff}, slack, within_ms_});
    return candidate_search_.best_insertion(base, ride, *this, {}, &bounds);
  }
  if (has_bounds) return best_among_stops(base, ride);
  Reroute reroutes[kMaxStops + 1];
  fill_reroutes(base.trip(), ride, Roads{*this, ride}, reroutes);
  return shunlu::best_insertion(base, ride, reroutes);
}

void GapQueries::add_to(OnlyRiderBatch& batch, const Ride& ride) {
  const auto drive = [&](End end, Index direction) __attribute__((always_inline)) {
    LiveQuery& query = query_of(0, end == kPickup ? kOut : kIn);
    const EdgePosition& door = end == kPickup ? ride.pickup : ride.dropoff;
    return direction == OnlyRiderBatch::kAnyDirection ? query.cost(door)
                                                      : query.cost(door, direction);
  };
  batch.add(*ride.order, trip_, ride, trip_->limits, budget_, trip_->leg(0).cost(), drive);
}

std::pair<int64_t, int64_t> GapQueries::plain_approach_ms(const FrontierRow& row) {
  const int64_t most_ms = legs_ms_[0] + budget_.ms;
  int64_t nearest_ms[2];
  for (const End end : kEnds) {
    if (!row.is_whole || row.junctions[end].may_hold(junctions_[end]))
      return std::pair<int64_t, int64_t>(0, most_ms);
    LiveQuery& query = query_of(0, end == kPickup ? kOut : kIn);
    int32_t nearest = Cost::unreachable().coarse_duration();
    query.for_each_at(row.of(end), [&](const FrontierRow::Access& access, Cost cost) {
      nearest = std::min<int32_t>(nearest, cost.coarse_duration() + access.offset);
    });
    nearest_ms[end] = Cost::kCoarseMs * nearest;
  }
  const bool is_in_budget = nearest_ms[kPickup] + nearest_ms[kDropoff] <= most_ms;
  const int64_t longest_ms =
      std::max<int64_t>(most_ms - nearest_ms[kDropoff] - row.least_share_ms, 0);
  // Beyond the budget the longest is -1, without a branch.
  return {std::max<int64_t>(nearest_ms[kPickup] - row.greatest_share_ms, 0),
          (longest_ms + 1) * is_in_budget - 1};
}

void GapQueries::fill(size_t gap, Side side, End end, Cost* costs) {
  LiveQuery& query = query_of(gap, side);
  const auto by = [&query, costs](const StopAccess& access, Cost to_vertex, Cost offset) {
    // The stop lies on the place's own segment, and on the wrong side of it.
    if (__builtin_expect(to_vertex + offset < Cost(), false))
      to_vertex = query.around(access.location());
    costs[access.stop] = least(costs[access.stop], to_vertex + offset);
  };
  const auto through = [by](const StopAccess& access, Cost to_vertex) {
    by(access, to_vertex, access.offset);
  };
  if ((end == kPickup) == (side == kOut)) {
    query.for_each_at(candidates_->joining(end), through);
  } else {
    query.for_each_at(candidates_->joining(end), [by](const StopAccess& access, Cost to_vertex) {
      if (access.is_plain) by(access, to_vertex, Cost() - access.offset);
    });
    query.for_each_at(candidates_->other_side_of(end), through);
  }
  if (!candidates_->junctions[end].may_hold(junctions_[gap + side])) return;
  for (size_t i = 0; i < candidates_->count(end); ++i)
    costs[i] = query.cost(candidates_->point(end, i));
}

LiveCost GapQueries::with_measured(Cost cost, size_t gap, Side side, End end, size_t index) {
  return query_of(gap, side).with_measured(cost, candidates_->point(end, index));
}

int GapQueries::walk_dm(size_t place, End end) {
  constexpr int kNoWay = -1, kStepDm = 1000;
  int& walked_dm = walked_dm_[place - 1];
  if (walked_dm != kNoWay && walked_dm < candidates_->max_walk_dm[end]) {
    const auto stop = map_->walking->stop_at(*map_, trip_->places[place]);
    walked_dm = stop ? (candidates_->max_walk_dm[end] + kStepDm - 1) / kStepDm * kStepDm : kNoWay;
    if (stop) walks_[place - 1].reset(*map_->walking, *stop, WalkQuery::kStop, walked_dm);
  }
  return walked_dm == kNoWay ? kNoWalk : walks_[place - 1].walk_dm(candidates_->walk_starts[end]);
}

}  // namespace shunlu
