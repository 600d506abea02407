#include "book/candidate_insertion.h"

#include "book/deadline.h"
#include "book/match_stops.h"

namespace shunlu {
namespace {

// One stop less spares the car its dwell, and everybody on board the wait.
constexpr double kSharingCreditS = 120;

size_t row_of(size_t gap, bool kind, End end) { return 4 * gap + 2 * kind + end; }

}  // namespace

template <class Test>
CandidateSearch::Options CandidateSearch::Options::kept(Option* into, Test&& keeps) const {
  Options left{into, 0, driving, objective};
  // Without branches, which would often be guessed wrong.
  for (const Option& option : *this) {
    const bool is_kept = keeps(option);
    into[left.count] = option;
    left.count += is_kept;
  }
  return left;
}

void CandidateSearch::start(const Itinerary& base, const Ride& ride, CandidateRoads& roads,
                            const OfferedStops* offered) {
  base_ = &base, ride_ = &ride, roads_ = &roads, offered_ = offered;
  stops_ = ride.order->candidates.get();
  // The objective is in the map's own seconds.
  const double per_factor = 1 / base.factors().first_span().factor;
  walk_ms_per_dm_ = 100 * stops_->rules.weight_s_per_m * per_factor;
  sharing_credit_ = Cost::of_ms(int64_t(1000 * kSharingCreditS * per_factor) * stops_->walks());
  const Budget budget = base.budget();
  too_far_ = Cost::of_ms(budget.has_destination ? budget.ms + 1 : INT32_MAX / 2);
  has_legs_.reset();
  has_options_.reset();
  for (const End end : kEnds) counts_[end] = stops_->at(end).size();
  stride_ = std::max(counts_[kPickup], counts_[kDropoff]) + 1;
  has_dominance_ = true;
  if (const size_t size = 4 * base.trip().gap_count() * stride_; legs_.size() < size) {
    legs_.resize(size);
    option_items_.resize(size);
    kept_items_.resize(size);
  }
  best_.reset();
  least_objective_ = Cost::unreachable();
  furthest_ = Reason::kNoRoute;
}

const Cost* CandidateSearch::legs(size_t gap, Side side, End end) {
  const size_t row = row_of(gap, side, end);
  Cost* const costs = &legs_[row * stride_];
  if (has_legs_[row]) return costs;
  has_legs_[row] = true;
  if (side == kIn && gap >= base_->trip().legs.size()) {
    std::fill_n(costs, counts_[end], Cost());
  } else {
    has_dominance_ &= roads_->fill(gap, side, end, counts_[end], costs);
  }
  return costs;
}

LiveCost CandidateSearch::leg_of(size_t gap, Side side, End end, const Option& option) {
  const Trip& trip = base_->trip();
  // A pickup shares the gap's start, and a drop-off its end.
  if (option.index == stops_->at(end).size())
    return (end == kPickup) == (side == kOut) ? LiveCost() : trip.leg(gap);
  const Cost cost = legs(gap, side, end)[option.index];
  const bool may_be_measured = trip.hour_factors.live_factor() && !(cost == Cost());
  return may_be_measured ? roads_->with_measured(cost, gap, side, end, option.index) : cost;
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

CandidateSearch::Options CandidateSearch::list_options(size_t gap, End end, bool has_own_ride,
                                                       Option* items) {
  const Span<CandidateStop> stops = stops_->at(end);
  // The side that joins the stop to the trip, whatever lies between the order's two stops.
  const Side outer = end == kPickup ? kOut : kIn;
  const Cost* const joining = legs(gap, outer, end);
  const Cost* const inner = has_own_ride ? nullptr : legs(gap, other_side(outer), end);
  // In one gap, the pickup answers for the leg that both replace.
  const Cost replaced = has_own_ride && end == kDropoff ? Cost() : base_->trip().leg(gap).cost();
  const bool is_next_to_stop = gap + end > 0 && gap + end <= base_->trip().stops.size();
  const Cost credit = is_next_to_stop ? sharing_credit_ : Cost();
  const double ms_per_dm = walk_ms_per_dm_;

  size_t count = 0;
  Cost least_driving = Cost::unreachable(), least_objective = least_driving;
  const auto add = [&](Cost driving, bool is_shared, uint16_t walk_dm, uint16_t group) {
    const Cost objective =
        driving + Cost::of_ms(int64_t(walk_dm * ms_per_dm + 0.5)) - (is_shared ? credit : Cost());
    items[count] = {driving, objective, static_cast<uint32_t>(count), walk_dm, group};
    ++count;
    least_driving = least(least_driving, driving);
    least_objective = least(least_objective, objective);
  };
  for (size_t i = 0; i < counts_[end]; ++i)
    add(joining[i] + (inner ? inner[i] : stops[i].ride) - replaced, joining[i] == Cost(),
        stops[i].walk_dm, stops[i].group);
  if (const int walk_dm = has_own_ride ? kNoWalk : shared_walk_dm(gap, end); walk_dm != kNoWalk)
    add(Cost(), true, static_cast<uint16_t>(walk_dm), 0);
  const Options all{items, count, least_driving, least_objective};
  return offered_ && (*offered_)[end] ? keep_offered(gap, end, all) : all;
}

CandidateSearch::Options CandidateSearch::options_of(Gaps gaps, End end) {
  const size_t gap = end == kPickup ? gaps.pickup : gaps.dropoff;
  const size_t row = row_of(gap, gaps.has_own_ride(), end);
  if (!has_options_[row]) {
    has_options_[row] = true;
    options_[row] = list_options(gap, end, gaps.has_own_ride(), &option_items_[row * stride_]);
  }
  Options options = options_[row];
  if (gaps.pickup != gaps.dropoff || gaps.has_own_ride()) return options;
  // The trip's own stop comes last.
  const bool has_shared = options.count > 0 && options.end()[-1].index == stops_->at(end).size();
  if (end == kPickup ? gaps.shares_pickup : gaps.shares_dropoff) {
    options.items = options.end() - has_shared;
    options.count = has_shared;
  } else {
    options.count -= has_shared;
  }
  return options;
}

CandidateSearch::Options CandidateSearch::keep_offered(size_t gap, End end, Options options) {
  const Trip& trip = base_->trip();
  const size_t count = stops_->at(end).size();
  const double within_m = offered_within_m(trip, *ride_->order, end, *(*offered_)[end]);
  return options.kept(options.items, [&](const Option& option) {
    const SnappedPoint point =
        option.index < count ? stops_->point(end, option.index) : trip.places[gap + end];
    return mismatch_m(place_of(trip.map, point), *(*offered_)[end]) <= within_m;
  });
}

// Drops the pickups that the car cannot reach in time, or within its budget.
CandidateSearch::Options CandidateSearch::keep_in_time(size_t gap, Options pickups,
                                                       Cost least_dropoff) {
  const Budget budget = base_->budget();
  return pickups.kept(&kept_items_[2 * stride_], [&](const Option& option) {
    if (too_far_ <= option.driving + least_dropoff) return false;
    const LiveCost leg = leg_of(gap, kOut, kPickup, option);
    if (!budget.has_destination && leg.duration_ms() > budget.ms) return false;
    const auto [earliest_s, latest_s] = window_at_stop(option.walk_dm);
    const auto reason = base_->misses_window(gap, leg, earliest_s, latest_s);
    if (reason) reject(*reason);
    return !reason;
  });
}

// It is unreachable for a pair that drives or walks too far.
Cost CandidateSearch::objective_of(Gaps gaps, const Option& pickup, const Option& dropoff) const {
  const Cost rest =
      gaps.has_own_ride() ? stops_->beyond_shares(pickup.group, dropoff.group) : Cost();
  const bool is_allowed =
      (pickup.driving + dropoff.driving + rest < too_far_) & !walks_too_far(pickup, dropoff);
  return is_allowed ? pickup.objective + dropoff.objective + rest : Cost::unreachable();
}

// Of equally good pairs, that with the earlier pickup goes first, and then the earlier drop-off.
bool CandidateSearch::precedes(Gaps gaps, const Pair& a, const Pair& b) {
  if (!(a.objective == b.objective)) return a.objective < b.objective;
  const auto leg = [&](size_t gap, Side side, End end, const Option* option) {
    return option->index < counts_[end] ? legs(gap, side, end)[option->index] : Cost();
  };
  const auto key = [&](const Pair& pair) {
    return std::tuple(leg(gaps.pickup, kOut, kPickup, pair.pickup),
                      Cost() - leg(gaps.dropoff, kIn, kDropoff, pair.dropoff), pair.pickup->index,
                      pair.dropoff->index);
  };
  return key(a) < key(b);
}

// Gives the best pair that is within the budget, if that would beat the best so far.
std::optional<CandidateSearch::Pair> CandidateSearch::best_pair(Gaps gaps, Options pickups,
                                                                Options dropoffs) {
  Pair best{least_objective_, nullptr, nullptr};
  const auto consider = [&](const Option& pickup, const Option& dropoff) {
    const Cost objective = objective_of(gaps, pickup, dropoff);
    const Pair pair{objective, &pickup, &dropoff};
    if (objective < best.objective || (best.pickup && precedes(gaps, pair, best))) best = pair;
  };
  const auto least_of = [](Options options) {
    size_t found = 0;
    Cost lowest = options.items[0].objective;
    for (size_t i = 1; i < options.count; ++i) {
      found = options.items[i].objective < lowest ? i : found;
      lowest = least(lowest, options.items[i].objective);
    }
    return options.items[found];
  };
  if (pickups.count == 0 || dropoffs.count == 0) return std::nullopt;
  // A good pair to start from rules out most of the others.
  const Option first[] = {least_of(pickups), least_of(dropoffs)};
  const Cost bound = least(objective_of(gaps, first[kPickup], first[kDropoff]), best.objective);
  const auto promising = [&](Options options, End end, Cost other_driving) {
    const Cost too_far = too_far_ - other_driving, most = bound - first[!end].objective;
    return options.kept(&kept_items_[end * stride_], [&](const Option& option) {
      return (option.driving < too_far) & (option.objective <= most);
    });
  };
  const Options left[] = {promising(pickups, kPickup, dropoffs.driving),
                          promising(dropoffs, kDropoff, pickups.driving)};
  for (const Option& pickup : left[kPickup]) {
    const Cost too_far = too_far_ - pickup.driving;
    for (const Option& dropoff : left[kDropoff])
      if ((dropoff.driving < too_far) & (pickup.objective + dropoff.objective <= best.objective))
        consider(pickup, dropoff);
  }
  return best.pickup ? std::optional(best) : std::nullopt;
}

bool CandidateSearch::is_worth_trying(const Options (&all)[2]) {
  const Cost driving = all[kPickup].driving + all[kDropoff].driving;
  if (!driving.reachable() || least_objective_ <= all[kPickup].objective + all[kDropoff].objective)
    return false;
  reject(base_->budget().reason());
  return driving < too_far_;
}

// For a trip with no stops. It says whether that has settled the search.
bool CandidateSearch::search_essential_stops() {
  if (offered_ && ((*offered_)[kPickup] || (*offered_)[kDropoff])) return false;
  const Gaps gaps{0, 0};
  counts_[kPickup] = stops_->essential_count(kPickup);
  // A drop-off may be no more driving only because of the drive onward from it.
  if (base_->trip().has_destination()) counts_[kDropoff] = stops_->essential_count(kDropoff);
  const Options all[] = {options_of(gaps, kPickup), options_of(gaps, kDropoff)};
  if (has_dominance_) {
    if (!is_worth_trying(all)) return true;
    const auto best = best_pair(gaps, all[kPickup], all[kDropoff]);
    if (!best || take_if_feasible(gaps, *best)) return true;

    // It has mostly missed the pickup window, which no drop-off can mend.
    counts_[kPickup] = stops_->at(kPickup).size();
    has_legs_[row_of(0, kOut, kPickup)] = has_options_[row_of(0, true, kPickup)] = false;
    const Options in_time = keep_in_time(0, options_of(gaps, kPickup), all[kDropoff].driving);
    const auto second = best_pair(gaps, in_time, all[kDropoff]);
    if (!second || take_if_feasible(gaps, *second)) return true;
  }
  for (const End end : kEnds) counts_[end] = stops_->at(end).size();
  has_legs_.reset();
  has_options_.reset();
  return false;
}

void CandidateSearch::search(Gaps gaps) {
  const Options all[] = {options_of(gaps, kPickup), options_of(gaps, kDropoff)};
  if (!is_worth_trying(all)) return;

  // The best pair is mostly feasible, and finding it alone skips most of the others.
  const auto first = best_pair(gaps, all[kPickup], all[kDropoff]);
  if (!first || take_if_feasible(gaps, *first) || all[kPickup].count * all[kDropoff].count == 1)
    return;
  const Options in_time = keep_in_time(gaps.pickup, all[kPickup], all[kDropoff].driving);
  if (in_time.count == 0 ||
      has_no_room(*base_, *ride_, insertion_of(gaps, *first->pickup, *first->dropoff)))
    return;
  const auto second = best_pair(gaps, in_time, all[kDropoff]);
  if (second && !take_if_feasible(gaps, *second)) search_all_pairs(gaps, in_time, all[kDropoff]);
}

void CandidateSearch::search_all_pairs(Gaps gaps, Options pickups, Options dropoffs) {
  pairs_.clear();
  for (const Option& pickup : pickups)
    for (const Option& dropoff : dropoffs)
      if (const Cost objective = objective_of(gaps, pickup, dropoff); objective < least_objective_)
        pairs_.push_back({objective, &pickup, &dropoff});
  std::sort(pairs_.begin(), pairs_.end(),
            [&](const Pair& a, const Pair& b) { return precedes(gaps, a, b); });
  // The first has been tried.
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
  Insertion made{i, j, leg_of(i, kOut, kPickup, pickup), {}, {}, leg_of(j, kIn, kDropoff, dropoff),
                 {}};
  if (gaps.has_own_ride()) {
    made.after_pickup =
        stops_->live_ride(stops_->at(kPickup)[pickup.index], stops_->at(kDropoff)[dropoff.index]);
  } else if (shares_pickup) {
    made.after_pickup = leg_of(j, kOut, kDropoff, dropoff);
  } else {
    made.after_pickup = leg_of(i, kIn, kPickup, pickup);
  }
  if (i != j) made.to_dropoff = leg_of(j, kOut, kDropoff, dropoff);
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
  if (!base.trip().stops.empty() || !search_essential_stops())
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
    const Options pickups = options_of(gaps, kPickup), dropoffs = options_of(gaps, kDropoff);
    std::optional<Pair> least_driving;
    for (const Option& pickup : pickups) {
      check_deadline();
      for (const Option& dropoff : dropoffs) {
        if (walks_too_far(pickup, dropoff)) continue;
        const Insertion insertion = insertion_of(gaps, pickup, dropoff);
        if (pickup.walk_dm + dropoff.walk_dm == 0) explanation.consider(ride, insertion);
        if (!least_driving || insertion.added.cost() < least_driving->objective)
          least_driving = {insertion.added.cost(), &pickup, &dropoff};
      }
    }
    if (!least_driving) return;
    const Option &pickup = *least_driving->pickup, &dropoff = *least_driving->dropoff;
    explanation.consider(ride_of(pickup, dropoff), insertion_of(gaps, pickup, dropoff));
  });
  return explanation.obstacles();
}

}  // namespace shunlu
