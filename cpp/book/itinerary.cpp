#include "book/itinerary.h"

#include <algorithm>

#include "book/compatibility.h"

namespace shunlu {
namespace {

// By this much, the plan of a car that is on time may be off because of where a fix has put it.
constexpr double kGpsSlackS = 30;

double own_deadline_s(const Ride& ride, bool is_pickup) {
  return is_pickup ? ride.latest_s : ride.arrive_by_s;
}

}  // namespace

Itinerary::Itinerary(const Trip& trip, double now_s)
    : trip_(&trip),
      now_s_(now_s),
      earliest_s_(std::max(trip.earliest_s, now_s)),
      latest_s_(std::max(trip.latest_s, now_s)),
      max_wait_s_(trip.limits.max_wait_s),
      arrive_by_s_(trip.arrive_by_s),
      has_destination_(trip.has_destination()),
      is_silent_(trip.is_silent(now_s)),
      factors_(trip.hour_factors, earliest_s_),
      whole_drive_(trip.driven + trip.remaining()),
      detour_(trip.detour()),
      last_leg_(trip.leg(trip.stops.size())) {
  for (const Stop& stop : trip.stops) {
    visits_[count_] =
        visit_of(*trip.booked[stop.rider], stop.rider, stop.is_pickup, trip.legs[count_]);
    ++count_;
  }
  share_dwells();
  tolerate_broken_limits();
  max_detour_s_ = max_detour_s(factor_);
}

Itinerary::Itinerary(const Itinerary& base, const Ride& ride, const Insertion& insertion)
    : trip_(base.trip_),
      now_s_(base.now_s_),
      earliest_s_(base.earliest_s_),
      latest_s_(base.latest_s_),
      max_wait_s_(base.max_wait_s_),
      arrive_by_s_(base.arrive_by_s_),
      has_destination_(base.has_destination_),
      is_silent_(base.is_silent_),
      factors_(base.factors_),
      whole_drive_(base.whole_drive_),
      detour_(has_destination_ ? base.detour_ + insertion.added : LiveCost()) {
  const auto rider = static_cast<Index>(trip_->booked.size());
  for (size_t gap = 0; gap <= base.count_; ++gap) {
    LiveCost leg = trip_->leg(gap);
    LiveCost to_dropoff = insertion.to_dropoff;
    if (gap == insertion.pickup_gap) {
      visits_[count_++] = visit_of(ride, rider, true, insertion.to_pickup);
      leg = to_dropoff = insertion.after_pickup;
    }
    if (gap == insertion.dropoff_gap) {
      visits_[count_++] = visit_of(ride, rider, false, to_dropoff);
      leg = insertion.after_dropoff;
    }
    if (gap == base.count_) {
      last_leg_ = leg;
    } else {
      visits_[count_] = base.visits_[gap];
      visits_[count_++].leg = leg;
    }
  }
  share_dwells();
  if (base.has_late_stop_) keep_time_saved();
}

// A free turn at a new stop can save time. That goes to the late stops, and not to a later start.
void Itinerary::keep_time_saved() {
  depart_at(earliest_s_);
  for (size_t i = 0; i < count_; ++i) {
    Visit& visit = visits_[i];
    visit.deadline_s =
        std::clamp(visit.time_s, own_deadline_s(*visit.ride, visit.is_pickup), visit.deadline_s);
  }
  arrive_by_s_ = std::clamp(arrival_s_, trip_->arrive_by_s, arrive_by_s_);
}

Visit Itinerary::visit_of(const Ride& ride, Index rider, bool is_pickup, LiveCost leg) const {
  return {&ride, rider, is_pickup, leg, own_deadline_s(ride, is_pickup), 0, 0, 0, 0, 0, 0, 0};
}

void Itinerary::share_dwells() {
  double longest_s = 0;
  uint32_t boarding_here = 0;  // a bit for each rider
  for (size_t i = 0; i < count_; ++i) {
    Visit& visit = visits_[i];
    longest_s = std::max<double>(longest_s, visit.ride->dwell_s);
    boarding_here |= uint32_t{visit.is_pickup} << visit.rider;
    // However short a ride is, its two ends are two stops.
    const bool stays = i + 1 < count_ && is_same_place(visits_[i + 1].leg) &&
                       !(boarding_here >> visits_[i + 1].rider & 1);
    visit.dwell_s = stays ? 0 : longest_s;
    if (!stays) longest_s = boarding_here = 0;
  }
}

void Itinerary::schedule() {
  // The stops at which the car already stands are served whenever it leaves.
  size_t first = 0;
  double served_s = -INFINITY, last_opens_s = -INFINITY;
  if (trip_->at_stop_since_s <= earliest_s_ && earliest_s_ < latest_s_) {
    for (served_s = trip_->at_stop_since_s; first < count_; ++first) {
      const Visit& visit = visits_[first];
      if (visit.rider == trip_->booked.size() || !is_same_place(visit.leg)) break;
      served_s += drive_s(served_s, visit.leg);
      if (visit.is_pickup && served_s < visit.ride->earliest_s)
        served_s = last_opens_s = visit.ride->earliest_s;
      served_s += visit.dwell_s;
    }
  }

  // From the last stop back to the start: when to leave so as not to wait, and to be in time.
  double without_waits_s = -INFINITY, in_time_s = departure_for_s(arrive_by_s_, last_leg_);
  for (size_t i = count_; i-- > first;) {
    const Visit& visit = visits_[i];
    const bool ends_trip = i + 1 == count_ && !has_destination_;
    in_time_s = std::min(visit.deadline_s, in_time_s - (ends_trip ? 0 : visit.dwell_s));
    in_time_s = departure_for_s(in_time_s, visit.leg);
    without_waits_s -= visit.dwell_s;
    if (visit.is_pickup) without_waits_s = std::max(without_waits_s, visit.ride->earliest_s);
    without_waits_s = departure_for_s(without_waits_s, visit.leg);
  }
  if (without_waits_s <= served_s) without_waits_s = last_opens_s;
  const double last_s = std::min(in_time_s, latest_s_);
  depart_at(std::max(earliest_s_, std::min(without_waits_s, last_s)));

  // Under one factor, this departure also gives every rider the shortest ride.
  const bool has_one_factor =
      arrival_s_ + (last_s - departure_s_) + kOnTheHourS < factors_.first_span().end_s;
  if (!has_one_factor && earliest_s_ < last_s && !trip_->is_under_way)
    seek_feasible_departure(last_s);
}

void Itinerary::depart_at(double departure_s) {
  departure_s_ = departure_s;
  factor_ = factors_.at(departure_s + kOnTheHourS);
  double boarded_s[kMaxStops + 1];
  for (size_t rider = 0; rider < trip_->booked.size(); ++rider)
    boarded_s[rider] = trip_->booked[rider]->picked_up_s.value_or(0);
  // The dwell of a stop at which the car stands has already begun.
  const bool stands_at_stop = trip_->at_stop_since_s < departure_s;
  double clock_s = stands_at_stop ? trip_->at_stop_since_s : departure_s;
  wait_s_ = 0;
  for (size_t i = 0; i < count_; ++i) {
    Visit& visit = visits_[i];
    const bool is_new = visit.rider == trip_->booked.size();
    if (is_new || !is_same_place(visit.leg)) clock_s = std::max(clock_s, departure_s);
    visit.leg_starts_s = clock_s;
    visit.leg_s = drive_s(clock_s, visit.leg);
    clock_s += visit.leg_s;
    visit.time_s = visit.is_pickup ? std::max(clock_s, visit.ride->earliest_s) : clock_s;
    wait_s_ += std::max(visit.time_s - std::max(clock_s, departure_s), 0.0);
    clock_s = visit.time_s + visit.dwell_s;
    if (visit.is_pickup) {
      boarded_s[visit.rider] = std::max(visit.time_s + visit.ride->dwell_s, departure_s);
    } else {
      const double from_s = boarded_s[visit.rider];
      visit.ride_s = visit.time_s - from_s;
      visit.max_ride_s = longest_ride_s(*visit.ride, from_s);
    }
  }
  clock_s = std::max(clock_s, departure_s);
  last_leg_s_ = drive_s(clock_s, last_leg_);
  arrival_s_ = count_ > 0 && !has_destination_ ? visits_[count_ - 1].time_s : clock_s + last_leg_s_;
}

Vector<std::array<double, 3>> Itinerary::legs() const {
  Vector<std::array<double, 3>> found;
  for (const Visit& visit : visits())
    found.push_back({visit.leg_starts_s, visit.leg_s, visit.leg.distance_m()});
  if (has_destination_)
    found.push_back({arrival_s_ - last_leg_s_, last_leg_s_, last_leg_.distance_m()});
  return found;
}

const Itinerary::Leaving& Itinerary::leaving(size_t gap) const {
  if (knows_leaving_) return leaving_[gap];
  knows_leaving_ = true;
  leaving_[0] = {earliest_s_, 0, latest_s_};
  if (count_ == 0) return leaving_[0];
  Itinerary soonest = *this, latest = *this;
  soonest.depart_at(earliest_s_);
  latest.depart_at(latest_s_);
  double longest_dwell_s = 0;
  for (size_t i = 0; i < count_; ++i) {
    const double dwell_s = visits_[i].ride->dwell_s;
    longest_dwell_s = std::max(longest_dwell_s, dwell_s);
    leaving_[i + 1] = {soonest.visits_[i].time_s, dwell_s,
                       std::max(latest.visits_[i].time_s + longest_dwell_s, latest_s_)};
  }
  return leaving_[gap];
}

bool Itinerary::is_within_budget(double factor) const {
  return scaled_s(factor, detour_) <= trip_->detour_budget_s(factor) + kRoundingS;
}

// A detour that is already too long may grow neither in driving nor in time.
double Itinerary::max_detour_s(double factor) const {
  return std::max(trip_->detour_budget_s(factor),
                  std::min(scaled_s(factor, detour_), scaled_s(factor_, detour_)));
}

double Itinerary::detour_factor() const {
  if (!trip_->is_under_way || is_within_budget(factor_)) return factor_;
  // The plan was agreed in one of the hours since the car set off, and a later one cannot break it.
  return trip_->hour_factors.least(trip_->earliest_set_off_s(), departure_s_ + kOnTheHourS);
}

Vector<Obstacle> Itinerary::silence() const {
  if (!is_silent_) return {};
  const double silent_s = earliest_s_ - trip_->heard_s;
  return {{Reason::kCarSilent, silent_s, trip_->limits.max_silence_s, {}, {}, {}}};
}

void Itinerary::check_times(Violations& violations, double slack_s) const {
  const auto check = [&](Reason reason, double figure, double limit, const Ride* whose) {
    if (figure > limit + slack_s) violations.check(reason, figure, limit, whose);
  };
  check(Reason::kWaitTooLong, wait_s_, max_wait_s_, nullptr);
  for (const Visit& visit : visits()) {
    const Reason late = !visit.is_pickup              ? Reason::kArrivalTooLate
                        : visit.ride->ends_by_promise ? Reason::kPromiseBroken
                                                      : Reason::kPickupTooLate;
    check(late, visit.time_s, visit.deadline_s, visit.ride);
    if (visit.is_pickup) continue;
    // The rider's detour limit is a maximum ride time.
    // A rider may have got in at the start of the dwell, and time on board counts from its end.
    const Ride& ride = *visit.ride;
    if (slack_s > 0 && ride.order->picked_up_s) {
      const double from_s = *ride.order->picked_up_s + ride.dwell_s;
      if (visit.time_s - from_s <= longest_ride_s(ride, from_s) + slack_s) continue;
    }
    check(Reason::kRideTooLong, visit.ride_s, std::max(visit.max_ride_s, visit.tolerated_ride_s),
          &ride);
  }
  check(Reason::kArrivalTooLate, arrival_s_, arrive_by_s_, nullptr);
}

void Itinerary::check_cabin(Index rider, Violations& violations) const {
  const Ride* on_board[kMaxStops + 1] = {};
  const size_t rider_count = trip_->booked.size() + 1;
  int load = 0, peak = 0;
  const auto board = [&](Index newcomer, const Ride& ride) {
    for (Index other = 0; other < rider_count; ++other)
      if (on_board[other] && (rider == kNone || rider == newcomer || rider == other))
        check_co_riders(ride, *on_board[other], violations);
    on_board[newcomer] = &ride;
    load += ride.seats;
    if (rider == kNone || on_board[rider]) peak = std::max(peak, load);
  };
  for (Index i = 0; i < trip_->booked.size(); ++i)
    if (trip_->booked[i]->picked_up_s) board(i, *trip_->booked[i]);
  for (const Visit& visit : visits()) {
    if (visit.is_pickup) {
      board(visit.rider, *visit.ride);
    } else {
      on_board[visit.rider] = nullptr;
      load -= visit.ride->seats;
    }
  }
  // The peak load must be within the car's seat capacity.
  violations.check(Reason::kNoSeat, peak, trip_->seats);
}

void Itinerary::tolerate_broken_limits() {
  // A stop that is late whenever the car leaves takes its soonest time as its deadline.
  depart_at(earliest_s_);
  const auto relax = [&](double& deadline_s, double time_s) {
    if (time_s > deadline_s) deadline_s = time_s, has_late_stop_ = true;
  };
  for (size_t i = 0; i < count_; ++i) relax(visits_[i].deadline_s, visits_[i].time_s);
  relax(arrive_by_s_, arrival_s_);
  if (count_ == 0) return;
  schedule();
  max_wait_s_ = std::max(max_wait_s_, wait_s_);
  for (size_t i = 0; i < count_; ++i)
    if (visits_[i].ride_s > visits_[i].max_ride_s + kRoundingS)
      visits_[i].tolerated_ride_s = visits_[i].ride_s;
}

Vector<Obstacle> Itinerary::broken_limits() const {
  Itinerary as_promised = *this;
  // A car that counts as being at a stop may have a turn or a lap to go, which is no wait.
  as_promised.max_wait_s_ =
      std::isnan(trip_->at_stop_since_s) ? trip_->limits.max_wait_s : INFINITY;
  as_promised.arrive_by_s_ = trip_->arrive_by_s;
  for (size_t i = 0; i < count_; ++i) {
    const Visit& visit = visits_[i];
    as_promised.visits_[i] = visit_of(*visit.ride, visit.rider, visit.is_pickup, visit.leg);
  }
  as_promised.share_dwells();
  as_promised.depart_at(departure_s_);

  Vector<Obstacle> obstacles;
  Violations violations(obstacles);
  uint32_t cut_off_riders = 0;  // a bit for each
  for (size_t i = 0; i < count_; ++i) {
    if (!trip_->cut_off[i + 1] || cut_off_riders >> visits_[i].rider & 1) continue;
    cut_off_riders |= uint32_t{1} << visits_[i].rider;
    violations.add(Reason::kNoRoute, 0, 0, visits_[i].ride);
  }
  if (trip_->cut_off[0] || trip_->cut_off[count_ + 1]) violations.add(Reason::kNoRoute);
  const double slack_s = trip_->is_under_way ? kGpsSlackS : 0;
  const double budget_s = trip_->detour_budget_s(detour_factor());
  if (detour_s() > budget_s + slack_s)
    violations.check(Reason::kDetourTooLong, detour_s(), budget_s);
  as_promised.check_times(violations, slack_s);
  check_cabin(kNone, violations);
  for (const OrderPtr& order : trip_->booked) check_driver(*trip_, *order, violations);
  return obstacles;
}

Vector<Vector<Obstacle>> broken_limits(const Vector<const Trip*>& trips, double now_s) {
  Vector<Vector<Obstacle>> found(trips.size());
  for (size_t i = 0; i < trips.size(); ++i)
    if (trips[i]) found[i] = Itinerary(*trips[i], now_s).broken_limits();
  return found;
}

}  // namespace shunlu
