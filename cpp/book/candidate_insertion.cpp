#include "book/candidate_insertion.h"

#include "book/deadline.h"
#include "book/match_stops.h"

namespace shunlu {
namespace {

// One stop less spares the car its dwell, and everybody on board the wait.
constexpr double kSharingCreditS = 120;
// Two walks of 1,000 m then still cost less than kFarMs, which no objective may reach.
constexpr double kMaxWalkMsPerDm = 4e4;

// `kind` is the side for a row of legs, and `has_own_ride` for a row of options.
size_t row_of(size_t gap, bool kind, End end) { return 4 * gap + 2 * kind + end; }

}  // namespace

void CandidateSearch::start(const Itinerary& base, const Ride& ride, CandidateRoads& roads,
                            const OfferedStops& offered, const GapBounds* bounds) {
  base_ = &base, ride_ = &ride, roads_ = &roads, offered_ = &offered, bounds_ = bounds;
  stops_ = ride.order->candidates.get();
  // The objective is in the map's own seconds.
  const double per_factor = 1 / base.factors().first_span().factor;
  walk_ms_per_dm_ = std::min(100 * stops_->rules.weight_s_per_m * per_factor, kMaxWalkMsPerDm);
  sharing_credit_ = Cost::of_ms(int64_t(1000 * kSharingCreditS * per_factor) * stops_->walks());
  const Budget budget = base.budget();
  too_far_ = Cost::of_ms(budget.has_destination ? budget.ms + 1 : INT32_MAX / 2);
  has_legs_.reset();
  has_options_.reset();
  stride_ = StopOptions::length(std::max(stops_->count(kPickup), stops_->count(kDropoff)));
  if (const size_t size = 4 * base.trip().gap_count() * stride_; legs_.size() < size) {
    legs_.resize(size);
    columns_.resize(2 * StopOptions::kColumns * size);
    selected_.resize(size);
  }
  best_.reset();
  least_objective_ = Cost::of_ms(kFarMs);
  furthest_ = Reason::kNoRoute;
  measure_shared_walks();
}

void CandidateSearch::measure_shared_walks() {
  const Trip& trip = base_->trip();
  shared_walks_dm_[0][kPickup] = shared_walks_dm_[trip.stops.size()][kDropoff] = kNoWalk;
  for (size_t place = 1; place <= trip.stops.size(); ++place) {
    for (const End end : kEnds) {
      const bool is_near = stops_->may_walk_to(end, trip.places[place].point);
      const int walk_dm = is_near ? roads_->walk_dm(place, end) : kNoWalk;
      shared_walks_dm_[place - end][end] =
          walk_dm <= stops_->max_walk_dm[end] ? std::max(walk_dm, 1) : kNoWalk;
    }
  }
}

[[gnu::always_inline]] inline const Cost* CandidateSearch::legs(size_t gap, Side side, End end) {
  const size_t row = row_of(gap, side, end);
  Cost* const costs = &legs_[row * stride_];
  if (has_legs_[row]) return costs;
  has_legs_[row] = true;
  std::fill_n(costs, stride_, Cost::unreachable());
  if (side == kIn && gap >= base_->trip().legs.size()) {
    std::fill_n(costs, stops_->count(end), Cost());
  } else {
    roads_->fill(gap, side, end, costs);
  }
  return costs;
}

[[gnu::always_inline]] inline LiveCost CandidateSearch::leg_of(size_t gap, Side side, End end,
                                                               const Option& option) {
  const Trip& trip = base_->trip();
  // A pickup shares the gap's start, and a drop-off its end.
  if (option.index == stops_->count(end))
    return (end == kPickup) == (side == kOut) ? LiveCost() : trip.leg(gap);
  const Cost cost = legs(gap, side, end)[option.index];
  const bool may_be_measured = trip.hour_factors.live_factor() && !(cost == Cost());
  return may_be_measured ? roads_->with_measured(cost, gap, side, end, option.index) : cost;
}

template <class Visitor>
void CandidateSearch::for_each_gaps(Visitor&& on) {
  const size_t count = base_->trip().gap_count();
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = i; j < count; ++j) on(Gaps{i, j});
    const bool shares_pickup = shared_walks_dm_[i][kPickup] != kNoWalk;
    if (shares_pickup) on(Gaps{i, i, true, false});
    if (shared_walks_dm_[i][kDropoff] == kNoWalk) continue;
    on(Gaps{i, i, false, true});
    if (shares_pickup) on(Gaps{i, i, true, true});
  }
}

void CandidateSearch::list_options(size_t gap, End end, bool has_own_ride, size_t row) {
  const Trip& trip = base_->trip();
  // The side that joins the stop to the trip, whatever lies between the order's two stops.
  const Side outer = end == kPickup ? kOut : kIn;
  const Cost* const joining = legs(gap, outer, end);
  const Cost* const inner = has_own_ride ? stops_->shares(end) : legs(gap, other_side(outer), end);
  // In one gap, the pickup answers for the leg that both replace.
  const Cost replaced = has_own_ride && end == kDropoff ? Cost() : trip.leg(gap).cost();
  const bool is_next_to_stop = gap + end > 0 && gap + end <= trip.stops.size();
  const StopPricing pricing{replaced, is_next_to_stop ? sharing_credit_ : Cost(), walk_ms_per_dm_};

  StopOptions& options = options_[row];
  options.price(*stops_, end, joining, inner, pricing, columns(row));
  if (const int walk_dm = shared_walks_dm_[gap][end]; !has_own_ride && walk_dm != kNoWalk)
    options.add_shared(walk_dm, pricing);
  if (!(*offered_)[end]) return;

  const StopPlace offered = *(*offered_)[end];
  const double within_m = offered_within_m(trip, *ride_->order, end, offered);
  options = options.kept(columns(row), [&](size_t index) {
    const SnappedPoint point =
        index < stops_->count(end) ? stops_->point(end, index) : trip.places[gap + end];
    return mismatch_m(place_of(trip.map, point), offered) <= within_m;
  });
}

const StopOptions& CandidateSearch::options_of(Gaps gaps, End end) {
  const size_t gap = end == kPickup ? gaps.pickup : gaps.dropoff;
  const size_t row = row_of(gap, gaps.has_own_ride(), end);
  if (!has_options_[row]) {
    has_options_[row] = true;
    list_options(gap, end, gaps.has_own_ride(), row);
  }
  const StopOptions& all = options_[row];
  if (gaps.pickup != gaps.dropoff || gaps.has_own_ride()) return all;
  const bool shares = end == kPickup ? gaps.shares_pickup : gaps.shares_dropoff;
  const auto keeps = [&](size_t index) { return (index == stops_->count(end)) == shares; };
  // The two rows after the last gap's are spare.
  return part_[end] = all.kept(columns(row_of(base_->trip().gap_count(), false, end)), keeps);
}

// Drops the pickups that the car cannot reach in time, or within its longest approach.
CandidateSearch::Options CandidateSearch::keep_in_time(size_t gap, Options pickups) {
  const Budget budget = base_->budget();
  const int64_t longest_ms = budget.has_destination ? kAnyMs : budget.ms;
  const Itinerary::Leaving leaving = base_->leaving(gap);
  Option* const kept = &selected_[stride_];
  size_t count = 0;
  bool has_early = false, has_late = false;
  // Without branches, which would often be guessed wrong.
  for (const Option& option : pickups) {
    const LiveCost leg = leg_of(gap, kOut, kPickup, option);
    const auto [earliest_s, latest_s] = ride_->window_at_stop(option.walk_dm, base_->now_s());
    const bool is_near = leg.duration_ms() <= longest_ms;
    const bool is_early = base_->is_early(leaving, leg, earliest_s);
    const bool is_late = base_->is_late(leaving, leg, earliest_s, latest_s);
    has_early |= is_near & is_early;
    has_late |= is_near & is_late & !is_early;
    kept[count] = option;
    count += is_near & !is_early & !is_late;
  }
  if (has_early) reject(Reason::kWaitTooLong);
  if (has_late) reject(Reason::kPickupTooLate);
  return {kept, count};
}

// A lower bound on that end's driving, which asks nothing of the roads. In one gap, the pickup's
// stands for both.
Cost CandidateSearch::least_driving(Gaps gaps, End end) const {
  if (gaps.has_own_ride()) return Cost::of_ms(end == kPickup ? bounds_->both_ms[gaps.pickup] : 0);
  const size_t gap = end == kPickup ? gaps.pickup : gaps.dropoff;
  const int64_t least_ms = (end == kPickup ? bounds_->pickup_ms : bounds_->dropoff_ms)[gap];
  const bool may_share = shared_walks_dm_[gap][end] != kNoWalk;
  return Cost::of_ms(may_share ? std::min<int64_t>(least_ms, 0) : least_ms);
}

// Of equally good pairs, that with the earlier pickup goes first, and then the earlier drop-off.
bool CandidateSearch::precedes(Gaps gaps, const Pair& a, const Pair& b) {
  if (!(a.objective == b.objective)) return a.objective < b.objective;
  const auto leg = [&](size_t gap, Side side, End end, const Option& option) {
    return option.index < stops_->count(end) ? legs(gap, side, end)[option.index] : Cost();
  };
  const auto key = [&](const Pair& pair) {
    return std::tuple(leg(gaps.pickup, kOut, kPickup, pair.pickup),
                      Cost() - leg(gaps.dropoff, kIn, kDropoff, pair.dropoff), pair.pickup.index,
                      pair.dropoff.index);
  };
  return key(a) < key(b);
}

// Lists the pickups that may be in a pair within the budget, whose objective is at most `most`.
CandidateSearch::Options CandidateSearch::promising(const StopOptions& pickups,
                                                    const StopOptions& dropoffs, Cost most) {
  return pickups.select(too_far_ - dropoffs.least_driving(), most - dropoffs.least_objective(),
                        selected_.data());
}

// Gives the least objective of those pairs that are within the budget.
Cost CandidateSearch::price(Gaps gaps, Options pickups, const StopOptions& dropoffs) {
  return pairs_.price(*stops_, pickups, dropoffs, gaps.has_own_ride(), too_far_);
}

// Gives the pair that has that objective, if it would beat the best so far.
std::optional<StopPair> CandidateSearch::best_priced_pair(Gaps gaps, Cost lowest) {
  if (least_objective_ <= lowest) return std::nullopt;
  const Vector<Pair>& equals = pairs_.select(lowest);
  return *std::min_element(equals.begin(), equals.end(),
                           [&](const Pair& a, const Pair& b) { return precedes(gaps, a, b); });
}

bool CandidateSearch::is_within_budget(Cost driving) {
  if (driving.reachable()) reject(base_->budget().reason());
  return driving < too_far_;
}

void CandidateSearch::search(Gaps gaps) {
  if (bounds_ && !is_within_budget(least_driving(gaps, kPickup) + least_driving(gaps, kDropoff)))
    return;
  // A vector load stalls if it closely follows the stores of its lanes.
  if (gaps.has_own_ride()) legs(gaps.pickup, kOut, kPickup), legs(gaps.pickup, kIn, kDropoff);
  const StopOptions& pickups = options_of(gaps, kPickup);
  if (bounds_ && !gaps.has_own_ride() &&
      !is_within_budget(pickups.least_driving() + least_driving(gaps, kDropoff)))
    return;
  const StopOptions& dropoffs = options_of(gaps, kDropoff);
  if (!is_within_budget(pickups.least_driving() + dropoffs.least_driving()) ||
      least_objective_ <= pickups.least_objective() + dropoffs.least_objective())
    return;

  // The best pair is mostly feasible, and a good pickup to start from rules out most of the others.
  const Option good = pickups.best();
  const Cost bound = price(gaps, {&good, 1}, dropoffs);
  const Options few = promising(pickups, dropoffs, least(bound, least_objective_));
  const bool is_priced = few.size() == 1 && few[0].index == good.index;
  const auto first = best_priced_pair(gaps, is_priced ? bound : price(gaps, few, dropoffs));
  if (!first || take_if_feasible(gaps, *first)) return;

  // It has mostly missed the pickup window, which no drop-off can mend.
  const Options in_time = keep_in_time(gaps.pickup, promising(pickups, dropoffs, least_objective_));
  if (in_time.size() == 0 ||
      has_no_room(*base_, *ride_, insertion_of(gaps, first->pickup, first->dropoff)))
    return;
  const auto second = best_priced_pair(gaps, price(gaps, in_time, dropoffs));
  if (second && !take_if_feasible(gaps, *second)) search_other_pairs(gaps);
}

// Tries the pairs that were priced last, from the second best on.
void CandidateSearch::search_other_pairs(Gaps gaps) {
  Vector<Pair>& pairs = pairs_.select(least_objective_ - Cost::smallest());
  std::sort(pairs.begin(), pairs.end(),
            [&](const Pair& a, const Pair& b) { return precedes(gaps, a, b); });
  for (size_t i = 1; i < pairs.size() && !take_if_feasible(gaps, pairs[i]); ++i)
    check_deadline_at_step(i);
}

bool CandidateSearch::take_if_feasible(Gaps gaps, const Pair& pair) {
  const Option &pickup = pair.pickup, &dropoff = pair.dropoff;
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
  Insertion made{i, j, leg_of(i, kOut, kPickup, pickup), {}, {}, leg_of(j, kIn, kDropoff, dropoff),
                 {}};
  if (gaps.has_own_ride()) {
    made.after_pickup = stops_->live_ride(pickup.index, dropoff.index);
  } else if (shares_pickup) {
    made.after_pickup = leg_of(j, kOut, kDropoff, dropoff);
  } else {
    made.after_pickup = leg_of(i, kIn, kPickup, pickup);
  }
  if (i != j) made.to_dropoff = leg_of(j, kOut, kDropoff, dropoff);
  made.added = added_by(trip, made);
  return made;
}

Ride CandidateSearch::ride_of(const Option& pickup, const Option& dropoff) const {
  return ride_->at_stops(pickup.walk_dm, dropoff.walk_dm, base_->now_s());
}

std::variant<Match, Reason> CandidateSearch::best_insertion(const Itinerary& base, const Ride& ride,
                                                            CandidateRoads& roads,
                                                            const OfferedStops& offered,
                                                            const GapBounds* bounds) {
  if (const auto reason = first_obstacle_of_pair(base, ride)) return *reason;
  start(base, ride, roads, offered, bounds);
  for_each_gaps([&](Gaps gaps) { search(gaps); });
  if (best_) return *best_;
  return furthest_;
}

Vector<Obstacle> CandidateSearch::explain(const Itinerary& base, const Ride& ride,
                                          CandidateRoads& roads, const OfferedStops& offered) {
  start(base, ride, roads, offered, nullptr);
  const bool asks_for_stops = offered[kPickup] || offered[kDropoff];
  Explanation explanation(base, ride, asks_for_stops ? Reason::kStopNotOffered : Reason::kNoRoute);
  const auto all = [&](Gaps gaps, End end) {
    const Cost far = Cost::of_ms(kFarMs);
    return options_of(gaps, end).select(far, Cost::unreachable(), &selected_[end * stride_]);
  };
  for_each_gaps([&](Gaps gaps) {
    const Options pickups = all(gaps, kPickup), dropoffs = all(gaps, kDropoff);
    std::optional<Pair> shortest;
    for (const Option& pickup : pickups) {
      check_deadline();
      for (const Option& dropoff : dropoffs) {
        if (pickup.walk_dm + dropoff.walk_dm > stops_->max_both_walks_dm) continue;
        const Insertion insertion = insertion_of(gaps, pickup, dropoff);
        if (pickup.walk_dm + dropoff.walk_dm == 0) explanation.consider(ride, insertion);
        if (!shortest || insertion.added.cost() < shortest->objective)
          shortest = {insertion.added.cost(), pickup, dropoff};
      }
    }
    if (!shortest) return;
    const Option &pickup = shortest->pickup, &dropoff = shortest->dropoff;
    explanation.consider(ride_of(pickup, dropoff), insertion_of(gaps, pickup, dropoff));
  });
  return explanation.obstacles();
}

}  // namespace shunlu
