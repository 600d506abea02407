// Looks through a window for a departure that meets the limits which depend on the hour. Every
// time in a plan is a piecewise-linear function of the departure, so each piece is solved exactly.
#include <algorithm>

#include "book/deadline.h"
#include "book/itinerary.h"

namespace shunlu {
namespace {

// The last departure of an hour is this long before its end. No piece is shorter, either.
constexpr double kResolutionS = 1e-3;

}  // namespace

// By how much the waiting, each ride, and the drive to the newest rider pass their limits.
struct Itinerary::Excesses {
  std::array<double, kMaxStops + 3> values_s;
  size_t count = 0;

  void add(double excess_s) { values_s[count++] = excess_s; }
  static bool holds(double excess_s) { return excess_s <= kRoundingS; }
  bool all_hold() const { return std::all_of(values_s.begin(), values_s.begin() + count, holds); }

  // Narrows a piece that starts with these excesses, and ends with those, to where all hold.
  std::pair<double, double> feasible_part(const Excesses& at_end, double start_s,
                                          double end_s) const {
    double from_s = start_s, to_s = end_s;
    for (size_t i = 0; i < count; ++i) {
      const double first = values_s[i], last = at_end.values_s[i];
      if (!holds(first) && !holds(last)) return {INFINITY, -INFINITY};
      if (holds(first) && holds(last)) continue;
      const double root_s =
          start_s + (end_s - start_s) * std::clamp(first / (first - last), 0., 1.);
      if (holds(last)) {
        from_s = std::max(from_s, root_s);
      } else {
        to_s = std::min(to_s, root_s);
      }
    }
    return {from_s, to_s};
  }
};

Itinerary::Excesses Itinerary::excesses() const {
  // The newest rider is the last of a plan's `booked`, so the plan leaves when its match did.
  Index newest = 0;
  for (const Visit& visit : visits()) newest = std::max(newest, visit.rider);
  Excesses found;
  found.add(wait_s_ - trip_->limits.max_wait_s);
  for (const Visit& visit : visits()) {
    if (!visit.is_pickup) {
      found.add(visit.ride_s - visit.max_ride_s);
    } else if (visit.rider == newest && !trip_->has_destination()) {
      found.add(visit.leg_s - trip_->max_approach_s);
    }
  }
  return found;
}

// Gives the next departure at which a wait vanishes, or either end of a leg or of a direct ride
// meets another factor.
double Itinerary::next_breakpoint_s() const {
  const auto change_s = [&](double time_s) { return trip_->hour_factors.span_at(time_s).end_s; };
  double until_s = INFINITY;
  for (size_t i = count_; i-- > 0;) {
    const Visit& visit = visits_[i];
    until_s -= visit.dwell_s;
    if (visit.is_pickup) {
      const Ride& ride = *visit.ride;
      const double boarded_s = visit.time_s + ride.dwell_s;
      const double direct_ends_s = boarded_s + drive_s(boarded_s, ride.live_direct());
      const double boards_until_s = std::min(
          change_s(boarded_s), departure_for_s(change_s(direct_ends_s), ride.live_direct()));
      until_s = std::min(until_s, boards_until_s - ride.dwell_s);
    }
    const double reached_s = visit.leg_starts_s + visit.leg_s;
    // While the car waits here, nothing later moves.
    if (reached_s < visit.time_s) until_s = visit.time_s;
    until_s = departure_for_s(std::min(until_s, change_s(reached_s)), visit.leg);
    until_s = std::min(until_s, change_s(visit.leg_starts_s));
  }
  return until_s;
}

// The itinerary is scheduled at its preferred departure, and keeps that if no other is feasible.
// Later departures, up to `last_s`, wait no longer. Earlier ones wait the longer the earlier.
void Itinerary::seek_feasible_departure(double last_s) {
  const auto is_feasible = [&] { return is_within_budget(factor_) && excesses().all_hold(); };
  if (is_feasible() || wait_s_ > trip_->limits.max_wait_s + kRoundingS) return;

  const double preferred_s = departure_s_;
  double best_s = preferred_s;
  size_t step = 0;
  for (double start_s = earliest_s_; start_s <= last_s;) {
    // One order may need a hundred of these searches.
    if (++step % 8 == 0) check_deadline();
    const FactorSpan span = trip_->hour_factors.span_at(start_s + kOnTheHourS);
    if (!is_within_budget(span.factor)) {
      start_s = span.end_s;
      continue;
    }
    depart_at(start_s);
    const Excesses at_start = excesses();
    const double span_last_s = std::max(start_s, std::min(span.end_s - kResolutionS, last_s));
    const double end_s =
        std::min(std::max(next_breakpoint_s(), start_s + kResolutionS), span_last_s);
    depart_at(end_s);
    if (const auto [from_s, to_s] = at_start.feasible_part(excesses(), start_s, end_s);
        from_s <= to_s) {
      depart_at(std::clamp(preferred_s, from_s, to_s));
      if (is_feasible()) {
        if (departure_s_ >= preferred_s) return;
        best_s = departure_s_;
      }
    }
    start_s = end_s < span_last_s ? end_s : span.end_s;
  }
  depart_at(best_s);
}

}  // namespace shunlu
