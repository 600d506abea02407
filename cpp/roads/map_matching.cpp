// The model is the hidden Markov one, decoded greedily. A candidate's penalty is the sum of its
// emission, its transition and a prior for the planned route, each a negative log-likelihood.
#include "roads/map_matching.h"

#include <algorithm>

#include "roads/one_to_many.h"
#include "roads/snapping.h"

namespace shunlu {
namespace {

// Emission.
constexpr double kCandidateRadiusM = 60;
constexpr double kWrongHeading = 4;
// A stop stands for all the road that counts as being at it.
constexpr double kAtStopBonus = kAtStopM * kAtStopM / (2 * kGpsNoiseM * kGpsNoiseM);

// Transition.
constexpr double kImplausible = 8;
constexpr double kTopSpeedMps = 50;
constexpr double kWindingM = 10;
constexpr double kWindingMps = 3;
// How many times as fast as the map's times a car may well be.
constexpr double kFastestPace = 2;
constexpr double kHasteS = 10;
// An older fix says too little about the road that the car is on.
constexpr double kRecentS = 90;

// The planned route. A correction that leads back to it is likelier than a drive that leaves it.
constexpr double kOffRoute = 9;
constexpr double kOffRouteAlone = 6;
constexpr double kFurtherOffRouteAlone = 4;
constexpr double kFarOffRoute = 3;
constexpr double kFarOffRouteS = 240;
constexpr double kOnRouteS = 15;
// Noise alone sets a standing car back by up to the first of these, and never by the second.
constexpr double kNoisySetbackM = 60, kSureSetbackM = 100;

double ramp(double value, double low, double high) {
  return std::clamp((value - low) / (high - low), 0.0, 1.0);
}

struct Candidate {
  double emission;
  const Projection* road;  // null for a stop
  const SnappedPoint* stop;
  bool follows_heading;
};

// A place for the car, measured against its leg.
struct State {
  SnappedPoint snapped;
  double excess_s;  // what passing through it adds to the leg; infinite if no road does
  double ahead_m;
  bool is_at_end;
};

struct Scored {
  State state;
  double penalty;
  double setback_m;
  bool is_jump;
};

// The routes from a leg's start to a place, and from there to its end. The candidates of a fix lie
// together, so after the first they cost almost nothing.
class LegRoads {
 public:
  LegRoads(const Map& map, Leg leg)
      : map_(map),
        leg_(leg),
        planned_(leg.end ? route_cost(map, leg.start, *leg.end) : Cost()),
        within_ms_(planned_.duration_ms() + kNearLegMs) {
    queries_[kOut].reset(map, leg.start, kOut, within_ms_);
    if (leg.end) queries_[kIn].reset(map, *leg.end, kIn, within_ms_);
  }

  Cost planned() const { return planned_; }
  Cost behind(const SnappedPoint& car) const {
    const Cost cost = queries_[kOut].cost(car);
    return is_near(cost) ? cost : route_cost(map_, leg_.start, car);
  }
  Cost ahead(const SnappedPoint& car) const {
    if (!leg_.end) return Cost();
    const Cost cost = queries_[kIn].cost(car);
    return is_near(cost) ? cost : route_cost(map_, car, *leg_.end);
  }

 private:
  static constexpr int64_t kNearLegMs = 120'000;
  static inline thread_local std::array<OneToManyQuery, 2> queries_;

  bool is_near(Cost cost) const { return cost.reachable() && cost.duration_ms() <= within_ms_; }

  const Map& map_;
  Leg leg_;
  Cost planned_;
  int64_t within_ms_;
};

// The matching of one fix.
class Decoder {
 public:
  Decoder(const Map& map, Leg leg, const Fix& fix)
      : map_(map), leg_(leg), point_(to_space(fix.place)), leg_roads_(map, leg) {
    if (fix.heading_deg) heading_ = direction_at(fix.place, *fix.heading_deg);
  }

  // False if the fix is off the map.
  bool find_roads(double snap_radius_m) {
    double radius_m = kCandidateRadiusM;
    roads_ = project_nearby(map_, point_, radius_m);
    if (roads_.empty()) roads_ = project_nearby(map_, point_, snap_radius_m + kCandidateRadiusM);
    for (const Projection& road : roads_) nearest_m2_ = std::min(nearest_m2_, road.distance_m2);
    farthest_m2_ = nearest_m2_ + radius_m * radius_m;
    return nearest_m2_ < snap_radius_m * snap_radius_m;
  }

  // With no previous position. Excess also counts from that of the likeliest candidate, so that a
  // car that has left its route still prefers the carriageway that leads back to it.
  std::optional<State> alone() const {
    std::optional<State> best;
    double least = INFINITY, reference_s = 0;
    for (const Candidate& candidate : candidates(true)) {
      if (candidate.emission - prior_alone(reference_s) >= least) break;
      const State state = state_at(point_of(candidate));
      if (std::isinf(state.excess_s)) continue;
      if (!best) reference_s = state.excess_s;
      const double penalty = candidate.emission + prior_alone(state.excess_s - reference_s) +
                             kOffRouteAlone * ramp(state.excess_s, 0, kOnRouteS);
      if (penalty < least) best = state, least = penalty;
    }
    return best;
  }

  // The likeliest candidate, and the likeliest that is no jump.
  std::pair<std::optional<Scored>, std::optional<Scored>> after(const SnappedPoint& car,
                                                                double setback_m,
                                                                double elapsed_s) const {
    const State before = state_at(car);
    std::optional<Scored> best, steady;
    for (const Candidate& candidate : candidates(false)) {
      if (steady && candidate.emission >= steady->penalty) break;
      const State state = state_at(point_of(candidate));
      if (std::isinf(state.excess_s)) continue;
      Scored scored = step(before, state, setback_m, elapsed_s);
      scored.penalty += candidate.emission;
      if (!best || scored.penalty < best->penalty) best = scored;
      if (!scored.is_jump && (!steady || scored.penalty < steady->penalty)) steady = scored;
    }
    return {best, steady};
  }

 private:
  // The likeliest first. Unless it is trusted, a heading may be wrong even where a road agrees.
  Vector<Candidate> candidates(bool trusts_heading) const {
    // A fix that is far from every road is a poor one, and tells the roads apart less well.
    const double spread_m2 = 2 * (kGpsNoiseM * kGpsNoiseM + nearest_m2_ / 4);
    Vector<Candidate> all;
    all.reserve(2 * roads_.size() + 2);
    for (const SnappedPoint* stop : {leg_.end, &leg_.start}) {
      if (!stop) continue;
      const double distance_m2 = dot(stop->point - point_, stop->point - point_);
      if (distance_m2 <= farthest_m2_)
        all.push_back({distance_m2 / spread_m2 - kAtStopBonus, nullptr, stop, false});
    }
    for (const Projection& road : roads_) {
      const bool is_open = map_.is_open(2 * road.link) || map_.is_open(2 * road.link + 1);
      if (!is_open || road.distance_m2 > farthest_m2_) continue;
      const double emission = road.distance_m2 / spread_m2;
      const bool agrees = heading_ && runs_along(map_, road, *heading_);
      if (agrees) all.push_back({emission, &road, nullptr, true});
      if (!agrees || !trusts_heading)
        all.push_back({emission + (heading_ ? kWrongHeading : 0), &road, nullptr, false});
    }
    std::stable_sort(all.begin(), all.end(), [](const Candidate& a, const Candidate& b) {
      return a.emission < b.emission;
    });
    return all;
  }

  SnappedPoint point_of(const Candidate& candidate) const {
    if (candidate.stop) return *candidate.stop;
    const Projection& road = *candidate.road;
    // On a junction a car may take any road, banned or not, so only an exact fix puts it there.
    if (!heading_ && road.distance_m2 < kSamePointM * kSamePointM)
      return point_at(map_, road, std::nullopt);
    return point_at(map_, clear_of_junctions(map_, road),
                    candidate.follows_heading ? heading_ : std::nullopt);
  }

  State state_at(const SnappedPoint& place) const {
    const SnappedPoint* stop = leg_.stop_at(&map_, place);
    const SnappedPoint& car = stop ? *stop : place;
    const Cost behind = leg_roads_.behind(car), ahead = leg_roads_.ahead(car);
    if (!behind.reachable() || !ahead.reachable()) return {car, INFINITY, 0, false};
    if (!leg_.end) return {car, 0, 0, false};
    const double excess_s = std::max((behind + ahead - leg_roads_.planned()).duration_s(), 0.0);
    return {car, excess_s, ahead.distance_m(), stop == leg_.end};
  }

  static double prior_alone(double added_s) {
    const double size_s = std::abs(added_s);
    return std::copysign(kFurtherOffRouteAlone * ramp(size_s, 0, kOnRouteS) +
                             kFarOffRoute * ramp(size_s, 0, kFarOffRouteS),
                         added_s);
  }

  // The transition and the prior.
  Scored step(const State& from, const State& to, double setback_m, double elapsed_s) const {
    const bool was_losing = setback_m > kGpsNoiseM;
    const double forward = driving(from.snapped, to.snapped, elapsed_s);
    const double back = forward < 1 ? kImplausible : driving(to.snapped, from.snapped, elapsed_s);
    // A correction from one road to another is no setback, since nobody drove it.
    const bool is_correction = std::min(forward, back) >= kImplausible;
    setback_m =
        is_correction ? 0 : std::clamp(setback_m + to.ahead_m - from.ahead_m, 0.0, kSureSetbackM);
    const double sure_of_setback = ramp(setback_m, kNoisySetbackM, kSureSetbackM);
    // Noise moves a slow car backwards along its road.
    const bool may_be_noise = apart_m(from.snapped, to.snapped) <= kSureSetbackM;
    const double moving =
        may_be_noise ? std::min(forward, back + kImplausible * sure_of_setback) : forward;

    // A car that is heading away may go on losing time: there, and again on the way back. One that
    // is heading for its stop keeps its excess, which a booking under way may have given it.
    const double expected_s =
        from.excess_s <= kOnRouteS ? 0 : from.excess_s + (was_losing ? 2 * elapsed_s : 0);
    const double added_s = to.excess_s - expected_s;
    const bool leaves_stop = from.is_at_end && !to.is_at_end;
    const double straying =
        std::max<double>(ramp(added_s, 0, kOnRouteS) + leaves_stop, sure_of_setback);
    const double prior = kOffRoute * straying + kFarOffRoute * ramp(added_s, 0, kFarOffRouteS);
    return {to, moving + prior, setback_m,
            leaves_stop || added_s > kOnRouteS || moving >= kImplausible};
  }

  // A drive is the less likely the more it exceeds the straight line, and the time that it had.
  double driving(const SnappedPoint& from, const SnappedPoint& to, double elapsed_s) const {
    const Cost road = route_cost(map_, from, to);
    if (!road.reachable() || road.distance_m() > kTopSpeedMps * elapsed_s + kSureSetbackM)
      return kImplausible;
    const double winding_m = std::max(road.distance_m() - apart_m(from, to), 0.0);
    const double haste_s =
        std::max(road.duration_s() - kFastestPace * elapsed_s - 2 * kHasteS, 0.0);
    return std::min(winding_m / (kWindingM + kWindingMps * elapsed_s) + haste_s / kHasteS,
                    kImplausible);
  }

  const Map& map_;
  Leg leg_;
  Point point_;
  LegRoads leg_roads_;
  std::optional<Point> heading_;
  Vector<Projection> roads_;
  double nearest_m2_ = INFINITY, farthest_m2_ = 0;
};

}  // namespace

std::optional<Matched> match_fix(const Map& map, Leg leg, const Fix& fix,
                                 const std::optional<Matched>& previous, double snap_radius_m) {
  Decoder decoder(map, leg, fix);
  if (!decoder.find_roads(snap_radius_m)) return std::nullopt;
  const auto unmoved = [&] {
    return Matched{previous->car, previous->heard_s, previous->setback_m, true};
  };

  const double elapsed_s = previous ? std::max(fix.time_s - previous->heard_s, 0.0) : INFINITY;
  if (elapsed_s > kRecentS) {
    const auto state = decoder.alone();
    if (!state) return std::nullopt;
    const bool is_jump =
        previous && apart_m(previous->car, state->snapped) > kTopSpeedMps * elapsed_s;
    return is_jump && !previous->is_held ? unmoved() : Matched{state->snapped, fix.time_s};
  }

  const auto [best, steady] = decoder.after(previous->car, previous->setback_m, elapsed_s);
  if (!best) return std::nullopt;
  const bool is_held = best->is_jump && !previous->is_held;
  const auto& chosen = is_held ? steady : best;
  if (!chosen) return unmoved();
  return Matched{chosen->state.snapped, fix.time_s, chosen->setback_m, is_held};
}

}  // namespace shunlu
