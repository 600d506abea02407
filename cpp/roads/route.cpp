#include "roads/route.h"

#include <algorithm>
#include <stdexcept>

namespace shunlu {
namespace {

Cost between(const Map& map, Index from, Index to) {
  const auto out = map.hubs_out[from], in = map.hubs_in[to];
  Cost best = Cost::unreachable();
  for (const Arc *a = out.begin(), *b = in.begin(); a != out.end() && b != in.end();) {
    const Index hub_a = a->vertex, hub_b = b->vertex;
    if (hub_a == hub_b) best = least(best, a->cost() + b->cost());
    a += hub_a <= hub_b;
    b += hub_b <= hub_a;
  }
  return best;
}

// The best way to `to` that begins with a turn: its first vertex, and its whole cost.
Arc by_turning(const Map& map, Index from, Index to) {
  Arc best{kNone, Cost::unreachable()};
  for (const Arc& turn : map.turns[from]) {
    const Cost cost = turn.cost() + between(map, turn.vertex, to);
    if (cost < best.cost()) best = {turn.vertex, cost};
  }
  return best;
}

struct Ends {
  Cost cost = Cost::unreachable();
  Index first = kNone, last = kNone;
  Cost behind{}, ahead{};
  bool goes_round = false;  // the target is behind the car on its own segment
};

Ends best_ends(const Map& map, const EdgePosition& from, const EdgePosition& to) {
  Ends best;
  const bool same_junction = from.junction != kNone && from.junction == to.junction;
  if (same_junction && !(from.has_heading && to.has_heading)) {
    best.cost = Cost();
    return best;
  }
  for_each_departure(map, from, [&](Index first, Cost behind) {
    for_each_arrival(map, to, [&](Index last, Cost ahead) {
      const bool goes_round = first == last && ahead < behind;
      const Cost whole =
          goes_round ? by_turning(map, first, last).cost() : between(map, first, last);
      const Cost cost = whole - behind + ahead;
      if (whole.reachable() && cost < best.cost)
        best = {cost, first, last, behind, ahead, goes_round};
    });
  });
  return best;
}

// How far along its link a route joins or leaves `segment` at this place.
double along_m(const Map& map, const SnappedPoint& snapped, Index segment, bool is_start) {
  if (snapped.junction == kNone || snapped.has_heading) return snapped.along_m;
  const auto shape = map.shapes[link_of(segment)];
  return is_start == runs_backward(segment) ? shape[shape.size() - 1].along_m : 0;
}

}  // namespace

Cost route_cost(const Map& map, const EdgePosition& from, const EdgePosition& to) {
  return best_ends(map, from, to).cost;
}

Vector<Step> route_steps(const Map& map, const SnappedPoint& from, const SnappedPoint& to) {
  const Ends ends = best_ends(map, from, to);
  if (ends.first == kNone) return {};
  Vector<Step> steps;
  // Labels tell which turn stays on the fastest path, so no shortcut needs unpacking.
  Cost remaining = ends.cost - ends.ahead;
  for (Index v = ends.first; v != ends.last || (ends.goes_round && steps.empty());) {
    const Index next = by_turning(map, v, ends.last).vertex;
    if (next == kNone || steps.size() > map.segment_of.size())
      throw std::invalid_argument("map.turns and the hubs disagree");
    const Cost rest = between(map, next, ends.last);
    steps.push_back({map.segment_of[v], remaining - rest});
    remaining = rest;
    v = next;
  }
  steps.push_back({map.segment_of[ends.last], remaining + ends.ahead});
  return steps;
}

Vector<LatLng> route_shape(const Map& map, const SnappedPoint& from, const SnappedPoint& to) {
  const auto steps = route_steps(map, from, to);
  Vector<LatLng> line{to_lat_lng(from.point)};
  for (size_t i = 0; i < steps.size(); ++i) {
    const Index segment = steps[i].segment;
    const auto shape = map.shapes[link_of(segment)];
    const double sign = runs_backward(segment) ? -1 : 1;
    const double after = i == 0 ? sign * along_m(map, from, segment, true) : -INFINITY;
    const double before =
        i + 1 == steps.size() ? sign * along_m(map, to, segment, false) : INFINITY;
    for (size_t n = 1; n < shape.size(); ++n) {
      const ShapePoint& at = shape[runs_backward(segment) ? shape.size() - 1 - n : n];
      if (after < sign * at.along_m && sign * at.along_m < before)
        line.push_back(to_lat_lng(at.point));
    }
  }
  line.push_back(to_lat_lng(to.point));
  return line;
}

}  // namespace shunlu
