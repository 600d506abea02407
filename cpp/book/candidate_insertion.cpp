#include "book/candidate_insertion.h"

#include "book/deadline.h"
#include "book/match_stops.h"

namespace shunlu {
namespace {

// One stop less spares the car its dwell, and everybody on board the wait.
constexpr double kSharingCreditS = 120;

template <class Item, class Test>
void erase_if(Vector<Item>& items, Test test) {
  items.erase(std::remove_if(items.begin(), items.end(), test), items.end());
}

}  // namespace

void CandidateSearch::start(const Itinerary& base, const Ride& ride, CandidateRoads& roads,
                            const OfferedStops* offered) {
  base_ = &base, ride_ = &ride, roads_ = &roads, offered_ = offered;
  stops_ = ride.order->candidates.get();
  // The objective is in the map's own seconds.
  const double factor = base.factors().first_span().factor;
  walk_ms_per_dm_ = 100 * stops_->rules.weight_s_per_m / factor;
  sharing_credit_ =
      stops_->walks() ? Cost::of_ms(int64_t(1000 * kSharingCreditS / factor)) : Cost();
  is_filled_.reset();
  stride_ = std::max(stops_->at(kPickup).size(), stops_->at(kDropoff).size()) + 1;
  if (const size_t size = 4 * base.trip().gap_count() * stride_; legs_.size() < size)
    legs_.resize(size);
  best_.reset();
  least_objective_ = Cost::unreachable();
  furthest_ = Reason::kNoRoute;
}

const LiveCost* CandidateSearch::legs(size_t gap, Side side, End end) {
  const size_t row = 4 * gap + 2 * side + end, count = stops_->at(end).size();
  LiveCost* const costs = &legs_[row * stride_];
  if (is_filled_[row]) return costs;
  is_filled_[row] = true;
  const Trip& trip = base_->trip();
  if (side == kIn && gap >= trip.legs.size()) {
    std::fill_n(costs, count, Cost());
  } else {
    roads_->fill(gap, side, end, costs);
  }
  // A pickup shares the gap's start, and a drop-off its end.
  costs[count] = (end == kPickup) == (side == kOut) ? LiveCost() : trip.leg(gap);
  return costs;
}

int CandidateSearch::shared_walk_dm(size_t gap, End end) {
  const Trip& trip = base_->trip();
  const size_t place = gap + end;
  if (place == 0 || place > trip.stops.size() ||
      !stops_->may_walk_to(end, trip.places[place].point))
    return kNoWalk;
  const int walk_dm = roads_->walk_dm(place, end);
  return walk_dm <= stops_->max_walk_dm[end] ? std::max(walk_dm, 1) : kNoWalk;
}

template <class Visitor>
void CandidateSearch::for_each_gaps(Visitor&& on) {
  const size_t count = base_->trip().gap_count();
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = i; j < count; ++j) on(Gaps{i, j});
    if (count == 1 || !stops_->walks()) continue;
    const bool shares_pickup = shared_walk_dm(i, kPickup) != kNoWalk;
    if (shares_pickup) on(Gaps{i, i, true, false});
    if (shared_walk_dm(i, kDropoff) == kNoWalk) continue;
    on(Gaps{i, i, false, true});
    if (shares_pickup) on(Gaps{i, i, true, true});
  }
}

void CandidateSearch::list_options(Gaps gaps, End end) {
  const size_t gap = end == kPickup ? gaps.pickup : gaps.dropoff;
  const Span<CandidateStop> stops = stops_->at(end);
  const Cost leg = base_->trip().leg(gap);
  // The side that joins the stop to the trip, whatever lies between the order's two stops.
  const Side outer = end == kPickup ? kOut : kIn;
  const LiveCost* const joining = legs(gap, outer, end);
  const bool is_next_to_stop = gap + end > 0 && gap + end <= base_->trip().stops.size();
  Vector<Option>& options = options_[end];
  options.clear();
  const auto add = [&](size_t index, Cost driving, int walk_dm) {
    Cost objective = driving + Cost::of_ms(int64_t(walk_dm * walk_ms_per_dm_ + 0.5));
    if (is_next_to_stop && joining[index] == Cost()) objective = objective - sharing_credit_;
    options.push_back({driving, objective, static_cast<uint32_t>(index), walk_dm});
  };

  const bool must_share = end == kPickup ? gaps.shares_pickup : gaps.shares_dropoff;
  if (gaps.has_own_ride()) {
    const Cost replaced = end == kPickup ? leg : Cost();
    for (size_t i = 0; i < stops.size(); ++i)
      add(i, joining[i].cost() + stops[i].ride - replaced, stops[i].walk_dm);
  } else if (!must_share) {
    const LiveCost* const inner = legs(gap, other_side(outer), end);
    for (size_t i = 0; i < stops.size(); ++i)
      add(i, joining[i].cost() + inner[i].cost() - leg, stops[i].walk_dm);
  }
  if (must_share || gaps.pickup != gaps.dropoff)
    if (const int walk_dm = shared_walk_dm(gap, end); walk_dm != kNoWalk)
      add(stops.size(), Cost(), walk_dm);
  if (offered_ && (*offered_)[end]) keep_offered(gap, end);
}

void CandidateSearch::keep_offered(size_t gap, End end) {
  const Trip& trip = base_->trip();
  const size_t count = stops_->at(end).size();
  const double within_m = offered_within_m(trip, *ride_->order, end, *(*offered_)[end]);
  erase_if(options_[end], [&](const Option& option) {
    const SnappedPoint point =
        option.index < count ? stops_->point(end, option.index) : trip.places[gap + end];
    return mismatch_m(place_of(trip.map, point), *(*offered_)[end]) > within_m;
  });
  reject(Reason::kStopNotOffered);
}

// Drops the options that no option of the other end could make feasible, or better than the best
// so far. It says whether any pair is left.
bool CandidateSearch::keep_possible(Gaps gaps) {
  Cost driving[2], objective[2];
  for (const End end : kEnds) {
    driving[end] = objective[end] = Cost::unreachable();
    for (const Option& option : options_[end]) {
      driving[end] = least(driving[end], option.driving);
      objective[end] = least(objective[end], option.objective);
    }
  }
  if (!(driving[0] + driving[1]).reachable() || least_objective_ <= objective[0] + objective[1])
    return false;
  const Budget budget = base_->budget();
  reject(budget.reason());
  const Cost too_far =
      budget.has_destination ? Cost::of_ms(budget.ms + 1) : Cost::of_ms(INT32_MAX / 2);
  if (too_far <= driving[0] + driving[1]) return false;
  for (const End end : kEnds)
    erase_if(options_[end], [&](const Option& option) {
      return (too_far <= option.driving + driving[!end]) |
             (least_objective_ <= option.objective + objective[!end]);
    });

  const LiveCost* const to_pickup = legs(gaps.pickup, kOut, kPickup);
  erase_if(options_[kPickup], [&](const Option& option) {
    const LiveCost leg = to_pickup[option.index];
    if (!leg.reachable() || (!budget.has_destination && leg.duration_ms() > budget.ms)) return true;
    const auto [earliest_s, latest_s] = window_at_stop(option.walk_dm);
    const auto reason = base_->misses_window(gaps.pickup, leg, earliest_s, latest_s);
    if (reason) reject(*reason);
    return reason.has_value();
  });
  return !options_[kPickup].empty() && !options_[kDropoff].empty();
}

// Lists the pairs that are within the budget and would beat the best so far.
void CandidateSearch::list_pairs(Gaps gaps, bool only_best) {
  const Budget budget = base_->budget();
  const Span<CandidateStop> pickups = stops_->at(kPickup), dropoffs = stops_->at(kDropoff);
  Cost least_dropoff = Cost::unreachable(), below = least_objective_;
  for (const Option& dropoff : options_[kDropoff])
    least_dropoff = least(least_dropoff, dropoff.objective);
  pairs_.clear();
  for (const Option& pickup : options_[kPickup]) {
    if (below <= pickup.objective + least_dropoff) continue;
    for (const Option& dropoff : options_[kDropoff]) {
      if (below <= pickup.objective + dropoff.objective || walks_too_far(pickup, dropoff)) continue;
      const Cost rest = gaps.has_own_ride()
                            ? stops_->beyond_shares(pickups[pickup.index], dropoffs[dropoff.index])
                            : Cost();
      const Cost objective = pickup.objective + dropoff.objective + rest;
      const Cost added = pickup.driving + dropoff.driving + rest;
      if (below <= objective || !added.reachable() ||
          (budget.has_destination && added.duration_ms() > budget.ms))
        continue;
      if (only_best) below = objective, pairs_.clear();
      pairs_.push_back({objective, &pickup, &dropoff});
    }
  }
}

void CandidateSearch::search(Gaps gaps) {
  for (const End end : kEnds) list_options(gaps, end);
  if (!keep_possible(gaps)) return;
  // The best pair is mostly feasible, and finding it alone skips most of the others.
  list_pairs(gaps, true);
  if (pairs_.empty() || take_if_feasible(gaps, pairs_[0])) return;
  const Pair tried = pairs_[0];
  if (options_[kPickup].size() * options_[kDropoff].size() == 1 ||
      has_no_room(*base_, *ride_, insertion_of(gaps, *tried.pickup, *tried.dropoff)))
    return;
  list_pairs(gaps, false);
  std::sort(pairs_.begin(), pairs_.end(), [](const Pair& a, const Pair& b) {
    return std::tie(a.objective, a.pickup, a.dropoff) < std::tie(b.objective, b.pickup, b.dropoff);
  });
  for (size_t i = 1; i < pairs_.size() && !take_if_feasible(gaps, pairs_[i]); ++i)
    check_deadline_at_step(i);
}

bool CandidateSearch::take_if_feasible(Gaps gaps, const Pair& pair) {
  const Option &pickup = *pair.pickup, &dropoff = *pair.dropoff;
  const Insertion insertion = insertion_of(gaps, pickup, dropoff);
  const bool is_at_doors = pickup.walk_dm + dropoff.walk_dm == 0;
  const auto outcome = is_at_doors ? try_insertion(*base_, *ride_, insertion)
                                   : try_insertion(*base_, ride_of(pickup, dropoff), insertion);
  if (const Reason* reason = std::get_if<Reason>(&outcome)) return reject(*reason), false;
  best_ = std::get<Match>(outcome);
  best_->pickup_walk_m = pickup.walk_dm / 10.f;
  best_->dropoff_walk_m = dropoff.walk_dm / 10.f;
  best_->stops[kPickup] = pickup.index;
  best_->stops[kDropoff] = dropoff.index;
  least_objective_ = pair.objective;
  return true;
}

Insertion CandidateSearch::insertion_of(Gaps gaps, const Option& pickup, const Option& dropoff) {
  const auto [i, j, shares_pickup, shares_dropoff] = gaps;
  const Trip& trip = base_->trip();
  Insertion made{i,  j,  legs(i, kOut, kPickup)[pickup.index],
                 {}, {}, legs(j, kIn, kDropoff)[dropoff.index],
                 {}};
  if (gaps.has_own_ride()) {
    made.after_pickup =
        stops_->live_ride(stops_->at(kPickup)[pickup.index], stops_->at(kDropoff)[dropoff.index]);
  } else if (shares_pickup) {
    made.after_pickup = legs(j, kOut, kDropoff)[dropoff.index];
  } else {
    made.after_pickup = legs(i, kIn, kPickup)[pickup.index];
  }
  if (i != j) made.to_dropoff = legs(j, kOut, kDropoff)[dropoff.index];
  made.added = added_by(trip, made);
  return made;
}

// The rider leaves the door no sooner than now.
std::pair<double, double> CandidateSearch::window_at_stop(int walk_dm) const {
  if (walk_dm == 0) return {ride_->earliest_s, ride_->latest_s};
  const double walk_s = stops_->walk_s(walk_dm);
  return {std::max(ride_->earliest_s, base_->now_s()) + walk_s, ride_->latest_s + walk_s};
}

Ride CandidateSearch::ride_of(const Option& pickup, const Option& dropoff) const {
  Ride ride = *ride_;
  std::tie(ride.earliest_s, ride.latest_s) = window_at_stop(pickup.walk_dm);
  ride.arrive_by_s -= stops_->walk_s(dropoff.walk_dm);
  return ride;
}

std::variant<Match, Reason> CandidateSearch::best_insertion(const Itinerary& base, const Ride& ride,
                                                            CandidateRoads& roads,
                                                            const OfferedStops* offered) {
  if (const auto reason = first_obstacle_of_pair(base, ride)) return *reason;
  start(base, ride, roads, offered);
  for_each_gaps([&](Gaps gaps) { search(gaps); });
  if (best_) return *best_;
  return furthest_;
}

Vector<Obstacle> CandidateSearch::explain(const Itinerary& base, const Ride& ride,
                                          CandidateRoads& roads, const OfferedStops* offered) {
  start(base, ride, roads, offered);
  const bool asks_for_stops = offered && ((*offered)[kPickup] || (*offered)[kDropoff]);
  Explanation explanation(base, ride, asks_for_stops ? Reason::kStopNotOffered : Reason::kNoRoute);
  for_each_gaps([&](Gaps gaps) {
    for (const End end : kEnds) list_options(gaps, end);
    std::optional<Pair> least_driving;
    for (const Option& pickup : options_[kPickup]) {
      check_deadline();
      for (const Option& dropoff : options_[kDropoff]) {
        if (walks_too_far(pickup, dropoff)) continue;
        const Insertion insertion = insertion_of(gaps, pickup, dropoff);
        if (pickup.walk_dm + dropoff.walk_dm == 0) explanation.consider(ride, insertion);
        if (!least_driving || insertion.added < least_driving->objective)
          least_driving = {insertion.added, &pickup, &dropoff};
      }
    }
    if (!least_driving) return;
    const Option &pickup = *least_driving->pickup, &dropoff = *least_driving->dropoff;
    explanation.consider(ride_of(pickup, dropoff), insertion_of(gaps, pickup, dropoff));
  });
  return explanation.obstacles();
}

}  // namespace shunlu
