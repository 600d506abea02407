#include "roads/stop_directions.h"

#include "roads/route.h"
#include "roads/snapping.h"

namespace shunlu {
namespace {

// On a junction itself, a place and a heading would not say which road the car is on.
constexpr double kBesideJunctionM = 0.5;

bool is_on_main_road(const Map& map, const SnappedPoint& stop) {
  if (!stop.is_on_junction) return map.is_main[stop.link];
  const auto exits = map.exits[stop.junction(map)];
  return std::any_of(exits.begin(), exits.end(), [&](Index exit) {
    return map.is_main[link_of(exit)] && (map.is_open(exit) || map.is_open(opposite(exit)));
  });
}

void add_arms(const Map& map, const SnappedPoint& stop, Vector<SnappedPoint>& found) {
  for (const bool is_arriving : {true, false}) {
    for (const Index exit : map.exits[stop.junction(map)]) {
      const Index segment = is_arriving ? opposite(exit) : exit, link = link_of(exit);
      const double whole_m = length_m(map, link);
      if (!map.is_open(segment) || !map.segments[segment].may_stop ||
          whole_m < 2 * kBesideJunctionM)
        continue;
      const double along_m = runs_backward(exit) ? whole_m - kBesideJunctionM : kBesideJunctionM;
      found.push_back(directed(map, point_on(map, link, along_m), runs_backward(segment)));
    }
  }
}

}  // namespace

bool has_directions(const Map& map, const SnappedPoint& stop) {
  const bool may_turn = stop.is_on_junction || (stop.faces[0] && stop.faces[1]);
  return !stop.has_heading && may_turn && is_on_main_road(map, stop);
}

Vector<SnappedPoint> stop_directions(const Map& map, const SnappedPoint& stop) {
  if (!has_directions(map, stop)) return {stop};
  Vector<SnappedPoint> found;
  if (stop.is_on_junction) {
    add_arms(map, stop, found);
  } else {
    found = {directed(map, stop, 0), directed(map, stop, 1)};
  }
  if (found.empty()) return {stop};
  for (SnappedPoint& each : found) each.query = stop.query, each.fixed = stop.fixed;
  return found;
}

SnappedPoint facing(const Map& map, SnappedPoint stop, StopPlace fixed) {
  stop.fixed = fixed;
  if (std::isnan(fixed.heading_deg) || !has_directions(map, stop)) return stop;
  double least_m = kSameStopM;
  for (const SnappedPoint& each : stop_directions(map, stop))
    if (const double apart_m = mismatch_m(place_of(&map, each), fixed); apart_m < least_m)
      least_m = apart_m, stop = each;
  return stop;
}

// The Viterbi algorithm.
void choose_directions(const Map& map, Vector<SnappedPoint>& places, size_t stop_count) {
  const auto is_open = [&](const SnappedPoint& stop) { return has_directions(map, stop); };
  if (std::none_of(places.begin() + 1, places.begin() + 1 + stop_count, is_open)) return;

  struct Choice {
    SnappedPoint point;
    Cost cost;
    size_t previous;
  };
  Vector<Vector<Choice>> choices(places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    const bool is_stop = 0 < i && i <= stop_count;
    for (const SnappedPoint& point :
         is_stop ? stop_directions(map, places[i]) : Vector<SnappedPoint>{places[i]}) {
      Choice choice{point, i == 0 ? Cost() : Cost::unreachable(), 0};
      for (size_t n = 0; i > 0 && n < choices[i - 1].size(); ++n) {
        const Choice& before = choices[i - 1][n];
        // A leg that is cut off leaves the others to be chosen.
        const Cost leg = least(route_cost(map, before.point, point), Cost::of(1e5, 0));
        if (before.cost + leg < choice.cost) choice.cost = before.cost + leg, choice.previous = n;
      }
      choices[i].push_back(choice);
    }
  }
  const auto& last = choices.back();
  size_t n = std::min_element(last.begin(), last.end(),
                              [](const Choice& a, const Choice& b) { return a.cost < b.cost; }) -
             last.begin();
  for (size_t i = places.size(); i-- > 0; n = choices[i][n].previous)
    places[i] = choices[i][n].point;
}

float stop_heading_deg(const Map* map, const SnappedPoint& stop) {
  const bool faces_one_way =
      stop.has_heading || (!stop.is_on_junction && stop.faces[0] != stop.faces[1]);
  return map && faces_one_way ? std::fmod(float(heading_deg_at(*map, stop) + 360), 360.f) : NAN;
}

double mismatch_m(StopPlace a, StopPlace b) {
  if (std::cos((a.heading_deg - b.heading_deg) * kRadiansPerDegree) < kMinHeadingCosine)
    return INFINITY;
  return length(to_space(a.place) - to_space(b.place));
}

}  // namespace shunlu
