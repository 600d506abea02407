#include "book/trip_roads.h"

#include "book/deadline.h"

namespace shunlu {

struct PerGapQueries::Roads {
  const PerGapQueries& all;
  const Ride& ride;

  Cost to_pickup(size_t gap) const { return all.from_start_[gap].cost(ride.pickup); }
  Cost to_dropoff(size_t gap) const { return all.from_start_[gap].cost(ride.dropoff); }
  Cost from_pickup(size_t gap) const { return all.to_end_[gap].cost(ride.pickup); }
  Cost from_dropoff(size_t gap) const { return all.to_end_[gap].cost(ride.dropoff); }
};

void PerGapQueries::reset(const Map& map, const Trip& trip, size_t lookups) {
  for (size_t gap = 0; gap < trip.gap_count(); ++gap) {
    check_deadline();
    from_start_[gap].reset(map, trip.places[gap], OneToManyQuery::kFrom, lookups);
    if (gap < trip.legs.size())
      to_end_[gap].reset(map, trip.places[gap + 1], OneToManyQuery::kTo, lookups);
  }
}

const PerGapQueries::GapLowerBounds* PerGapQueries::lower_bounds(const Trip& trip) {
  for (size_t gap = 0; gap < trip.gap_count(); ++gap) {
    check_deadline();
    const int64_t leg_ms = trip.leg(gap).duration_ms(), within_ms = leg_ms + Budget(trip).ms;
    lower_bounds_[gap] = {
        from_start_[gap].lower_bounds(within_ms),
        gap < trip.legs.size() ? to_end_[gap].lower_bounds(within_ms) : LowerBounds{}, leg_ms};
  }
  return lower_bounds_.data();
}

void PerGapQueries::prefetch(const Trip& trip, const Ride& ride) const {
  if (from_start_[0].is_swept() || rejection_reason(trip, ride)) return;
  from_start_[0].prefetch(ride.pickup);
  if (!trip.legs.empty()) to_end_[0].prefetch(ride.dropoff);
}

std::variant<Match, Reason> PerGapQueries::best_insertion(const Itinerary& base,
                                                          const Ride& ride) const {
  // Reading labels is expensive, and a cross-city trip passes thousands of rides that are too
  // short.
  if (!from_start_[0].is_swept())
    if (const auto reason = rejection_reason(base.trip(), ride)) return *reason;
  Reroute reroutes[kMaxStops + 1];
  fill_reroutes(base.trip(), ride, Roads{*this, ride}, reroutes);
  return shunlu::best_insertion(base, ride, reroutes);
}

std::variant<Match, Reason> PerGapQueries::measure(const Itinerary& base, const Ride& ride,
                                                   const Match& timed) const {
  const Cost none = Cost::unreachable();
  Reroute reroutes[kMaxStops + 1];
  std::fill_n(reroutes, base.trip().gap_count(), Reroute{none, none, ride.direct, none, none});
  const Roads roads{*this, ride};
  const size_t first = timed.pickup_index, second = timed.dropoff_index - 1;
  from_start_[first].prefetch(ride.pickup);
  to_end_[second].prefetch(ride.dropoff);
  if (first != second) {
    to_end_[first].prefetch(ride.pickup);
    from_start_[second].prefetch(ride.dropoff);
  }
  reroutes[first].to_pickup = roads.to_pickup(first);
  reroutes[second].from_dropoff = roads.from_dropoff(second);
  if (first != second) {
    reroutes[first].from_pickup = roads.from_pickup(first);
    reroutes[second].to_dropoff = roads.to_dropoff(second);
  }
  return shunlu::best_insertion(base, ride, reroutes);
}

bool BatchedGapQueries::suits(const Map& map, const Trip& trip, size_t lookups) {
  return !trip.stops.empty() && trip.gap_count() <= SimdTimes::kCount && trip.has_destination() &&
         trip.remaining().duration_ms() + Budget(trip).ms < SimdTimes::kExactMs / 4 &&
         pays_to_sweep(map, lookups);
}

void BatchedGapQueries::reset(const Map& map, const Trip& trip, double now_s) {
  from_starts_.reset(map, {trip.places.data(), trip.gap_count()}, OneToManyQuery::kFrom);
  to_ends_.reset(map, {trip.places.data() + 1, trip.gap_count()}, OneToManyQuery::kTo);
  labels_.reset(map, trip, 0);
  less_legs_ = SimdTimes::all(0);
  for (size_t gap = 0; gap < trip.gap_count(); ++gap)
    less_legs_.set(gap, -trip.legs[gap].duration_ms());
  budget_ms_ = Budget(trip).ms;
  timed_ = trip;
  for (Cost& leg : timed_->legs) leg = Cost::of_ms(leg.duration_ms());
  timed_base_.emplace(*timed_, now_s);
}

std::variant<Match, Reason> BatchedGapQueries::best_insertion(const Itinerary& base,
                                                              const Ride& ride) const {
  const SimdTimes to_pickup = from_starts_.times_ms(ride.pickup),
                  from_pickup = to_ends_.times_ms(ride.pickup);
  const SimdTimes to_dropoff = from_starts_.times_ms(ride.dropoff),
                  from_dropoff = to_ends_.times_ms(ride.dropoff);
  if (!is_in_budget({to_pickup, from_pickup, to_dropoff, from_dropoff, less_legs_},
                    ride.direct.duration_ms()))
    return Reason::kDetourTooLong;
  const auto cost = [](float ms) {
    return ms < INFINITY ? Cost::of_ms(static_cast<int64_t>(ms)) : Cost::unreachable();
  };
  Reroute reroutes[SimdTimes::kCount];
  for (size_t gap = 0; gap < timed_->gap_count(); ++gap)
    reroutes[gap] = {cost(to_pickup[gap]), cost(from_pickup[gap]),
                     Cost::of_ms(ride.direct.duration_ms()), cost(to_dropoff[gap]),
                     cost(from_dropoff[gap])};
  const auto outcome = shunlu::best_insertion(*timed_base_, ride, reroutes);
  const Match* const timed = std::get_if<Match>(&outcome);
  return timed ? labels_.measure(base, ride, *timed) : outcome;
}

}  // namespace shunlu
