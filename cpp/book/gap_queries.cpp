#include "book/gap_queries.h"

#include "book/deadline.h"

namespace shunlu {

struct GapQueries::Bounds {
  const GapQueries& all;
  const PackedPosition &pickup, &dropoff;

  int64_t leg(size_t gap) const { return all.legs_ms_[gap]; }
  int64_t to_pickup(size_t gap) const { return all.from_start_[gap].of_ms(pickup); }
  int64_t to_dropoff(size_t gap) const { return all.from_start_[gap].of_ms(dropoff); }
  int64_t from_pickup(size_t gap) const { return all.to_end_[gap].of_ms(pickup); }
  int64_t from_dropoff(size_t gap) const { return all.to_end_[gap].of_ms(dropoff); }
};

struct GapQueries::Roads {
  GapQueries& all;
  const Ride& ride;

  LiveCost to_pickup(size_t gap) const { return all.from_start_[gap].cost(ride.pickup); }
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
  cell_bounds_.reset(map.cells.size(), gap_count_);
  const int64_t within_ms = within_ms_ = longest_new_leg_ms(trip);
  for (size_t gap = 0; gap < gap_count_; ++gap) {
    check_deadline();
    legs_ms_[gap] = trip.leg(gap).duration_ms();
    from_start_[gap].reset(map, trip.places[gap], kOut, within_ms);
    if (gap < leg_count_) to_end_[gap].reset(map, trip.places[gap + 1], kIn, within_ms);
  }
}

bool GapQueries::tighten(Index pickup, Index dropoff) {
  bool is_tighter = false;
  for (size_t gap = 0; gap < gap_count_; ++gap) {
    is_tighter |= from_start_[gap].refine(pickup);
    if (!budget_.has_destination) continue;
    is_tighter |= to_end_[gap].refine(dropoff);
    if (gap > 0) is_tighter |= from_start_[gap].refine(dropoff);
    if (gap + 1 < gap_count_) is_tighter |= to_end_[gap].refine(pickup);
  }
  refinements_ += is_tighter;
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

void GapQueries::note_bounds(Index cell) {
  cell_bounds_.renew(cell, refinements_, [&](size_t gap) {
    return std::pair(0.001f * (from_start_[gap].of_cell_ms(cell) - legs_ms_[gap]),
                     0.001f * to_end_[gap].of_cell_ms(cell));
  });
}

bool GapQueries::may_be_feasible(const OrderRow& row) {
  if (!budget_.has_destination) return refine(row);
  note_bounds(row.pickup.cell);
  note_bounds(row.dropoff.cell);
  return cells_may_be_feasible(row) && refine(row);
}

std::variant<Match, Reason> GapQueries::best_insertion(const Itinerary& base, const Ride& ride) {
  if (ride.has_candidates) {
    candidates_ = ride.order->candidates.get();
    if (gap_count_ == 1 || !budget_.has_destination)
      return candidate_search_.best_insertion(base, ride, *this);
    const PackedPosition pickup(ride.pickup), dropoff(ride.dropoff);
    const DoorSlack& slack = candidates_->slack;
    const GapBounds bounds(gap_count_, slack.direct_ms(),
                           SlackBounds<Bounds>{{*this, pickup, dropoff}, slack, within_ms_});
    return candidate_search_.best_insertion(base, ride, *this, {}, &bounds);
  }
  Reroute reroutes[kMaxStops + 1];
  fill_reroutes(base.trip(), ride, Roads{*this, ride}, reroutes);
  return shunlu::best_insertion(base, ride, reroutes);
}

std::variant<Match, Reason> GapQueries::best_direction(const Itinerary& base, const Ride& ride) {
  if (const auto reason = first_obstacle_of_pair(base, ride)) return *reason;
  Cost legs[2][2];  // by end and direction
  for (const End end : kEnds) {
    EdgePosition at = end == kPickup ? ride.pickup : ride.dropoff;
    LiveQuery& query = query_of(0, end == kPickup ? kOut : kIn);
    legs[end][0] = Cost(), legs[end][1] = Cost::unreachable();
    const bool is_split = ride.two_way_ends >> end & 1;
    for (size_t way = 0; way <= size_t{is_split}; ++way) {
      if (is_split) at.faces[way] = at.has_heading = true, at.faces[!way] = false;
      legs[end][way] = end == kPickup || leg_count_ > 0 ? query.cost(at) : Cost();
    }
  }
  // The least driving first, and of equals the earlier pickup and drop-off.
  struct Choice {
    Cost driving, to_pickup, before_end;
    uint16_t pickup, dropoff;

    bool operator<(const Choice& other) const {
      return std::tie(driving, to_pickup, before_end) <
             std::tie(other.driving, other.to_pickup, other.before_end);
    }
  } choices[4];
  size_t count = 0;
  for (uint16_t i = 0; i <= (ride.two_way_ends & 1); ++i)
    for (uint16_t j = 0; j <= ride.two_way_ends >> 1; ++j)
      choices[count++] = {legs[kPickup][i] + ride.order->directed_rides[i][j] + legs[kDropoff][j],
                          legs[kPickup][i], Cost() - legs[kDropoff][j], i, j};
  Reason furthest = Reason::kNoRoute;
  for (; count > 0; --count) {
    Choice& choice = *std::min_element(choices, choices + count);
    const auto [driving, to_pickup, before_end, i, j] = choice;
    const LiveCost added = LiveCost(driving) - trip_->leg(0);
    if (budget_.has_destination && added.duration_ms() > budget_.ms)
      return std::max(furthest, budget_.reason());
    auto outcome = try_insertion(
        base, ride,
        {0, 0, to_pickup, ride.order->directed_rides[i][j], {}, legs[kDropoff][j], added});
    if (Match* const match = std::get_if<Match>(&outcome)) {
      match->stops[kPickup] = i, match->stops[kDropoff] = j;
      return outcome;
    }
    furthest = std::max(furthest, std::get<Reason>(outcome));
    choice = choices[count - 1];
  }
  return furthest;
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
