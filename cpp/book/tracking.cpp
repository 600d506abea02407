#include "book/tracking.h"

#include "roads/snapping.h"

namespace shunlu {
namespace {

// Longer ago than this, a guess could skip a whole dwell.
constexpr double kLongestGuessS = 30;

// A car that is first seen at a stop got there at some time after its previous fix.
double arrival_s(const Map& map, const Matched& before, const Matched& at_stop) {
  const double soonest_s = before.heard_s + route_cost(map, before.car, at_stop.car).duration_s();
  return std::clamp(soonest_s, at_stop.heard_s - kLongestGuessS, at_stop.heard_s);
}

}  // namespace

Track Tracker::match(Leg leg, const Fix& fix, const std::optional<Track>& previous) const {
  if (!map_) return track_of(leg, {point_without_map(fix.place), fix.time_s}, previous);
  std::optional<Matched> before;
  if (const auto found = previous ? position(leg, *previous) : std::nullopt)
    before = {found->first, previous->heard_s, previous->setback_m, previous->is_held};
  if (const auto matched = match_fix(*map_, leg, fix, before, snap_radius_m_)) {
    Track track = track_of(leg, *matched, previous);
    if (before && track.at_stop_since_s == fix.time_s)
      track.at_stop_since_s = arrival_s(*map_, *before, *matched);
    return track;
  }

  Track track = before ? *previous : track_of(leg, {leg.start, -INFINITY}, std::nullopt);
  if (!before) track.at_stop_since_s.reset();
  track.is_off_road = true;
  return track;
}

Track Tracker::at_start(const SnappedPoint& start, double time_s,
                        const std::optional<Track>& previous) const {
  return track_of({start, nullptr}, {start, time_s}, previous);
}

std::optional<Position> Tracker::position(Leg leg, const Track& track) const {
  auto car = map_ ? snap(*map_, {track.place, track.heading_deg, SnapTo::kAnyRoad}, kGpsNoiseM)
                  : point_without_map(track.place);
  // On a newer map the road may have moved, or may now run the other way.
  if (!car) car = snap(*map_, {track.place, std::nullopt, SnapTo::kAnyRoad}, snap_radius_m_);
  if (!car) return std::nullopt;
  const SnappedPoint* stop = leg.stop_at(map_, *car);
  if (!stop) return Position{*car, NAN};
  return Position{*stop, stop == leg.end ? track.at_stop_since_s.value_or(NAN) : NAN};
}

Track Tracker::track_of(Leg leg, const Matched& matched,
                        const std::optional<Track>& previous) const {
  const auto& [place, heard_s, setback_m, is_held] = matched;
  const SnappedPoint* stop = leg.stop_at(map_, place);
  const SnappedPoint& car = stop ? *stop : place;
  Track track{to_lat_lng(car.point), {}, heard_s, {}, setback_m, is_held, false};
  if (car.has_heading) track.heading_deg = heading_deg_at(*map_, car);
  if (!stop) return track;
  // A car that moves up from one stop to another at the same corner has not arrived anew.
  const bool has_stayed = previous && previous->at_stop_since_s &&
                          length(to_space(previous->place) - car.point) <= kAtStopM;
  track.at_stop_since_s = has_stayed ? std::min(*previous->at_stop_since_s, heard_s) : heard_s;
  return track;
}

TripPtr Tracker::moved(const Trip& before, const SnappedPoint& passed, const Track& track,
                       double time_s, int64_t start_cell) const {
  if (!map_) return nullptr;
  const Map& map = *map_;
  const SnappedPoint* next = before.legs.empty() ? nullptr : &before.places[1];
  const auto found = position({passed, next}, track);
  if (!found) return nullptr;
  const auto& [car, at_stop_since_s] = *found;
  const Cost behind = route_cost(map, passed, car);
  const Cost ahead = next ? route_cost(map, car, *next) : Cost();
  if (!behind.reachable() || !ahead.reachable()) return nullptr;

  auto trip = std::make_shared<Trip>(before);
  trip->driven += behind - route_cost(map, passed, before.places[0]);
  if (!before.is_under_way) trip->passed = {passed};
  trip->places[0] = car;
  trip->start = car.point;
  trip->start_cell = start_cell;
  if (next) {
    trip->legs[0] = ahead;
  } else {
    trip->end = car.point;
  }
  trip->is_under_way = true;
  trip->earliest_s = time_s;
  // Under way, it may leave later only until a dwell ends.
  trip->latest_s = before.is_under_way ? std::max(before.latest_s, time_s) : time_s;
  trip->heard_s = track.heard_s;
  trip->at_stop_since_s = before.stops.empty() ? NAN : at_stop_since_s;
  return trip;
}

}  // namespace shunlu
