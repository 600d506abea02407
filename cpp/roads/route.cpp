#include "roads/route.h"

#include <algorithm>
#include <stdexcept>

#include "roads/one_to_many.h"

namespace shunlu {
namespace {

bool are_one_place(const Map& map, const EdgePosition& from, const EdgePosition& to) {
  return from.is_on_junction && from.junction(map) == to.junction(map) &&
         !(from.has_heading && to.has_heading);
}

// The cost of driving the vertex up to the place, which is unreachable if it does not lead there.
Cost ahead_on(const Map& map, Index vertex, const EdgePosition& to) {
  Cost found = Cost::unreachable();
  for_each_arrival(map, to, [&](Index last, Cost ahead) {
    if (last == vertex) found = ahead;
  });
  return found;
}

// The cost of the best path that climbs from one search's sources, and descends to the other's.
Cost meet(const Map& map, UpwardSearch& forward, UpwardSearch& backward) {
  while (forward.cell() != backward.cell())
    (forward.cell() > backward.cell() ? forward : backward).climb();
  Cost best = Cost::unreachable();
  while (forward.cell() != kNone) {
    const size_t own_count = map.cells[forward.cell()].own_count;
    const Cost higher = forward.climb() + backward.climb();
    best = least(best, least_sum(forward.settled(), backward.settled(), own_count));
    if (best <= higher) break;
  }
  return best;
}

// An arc, and the whole cost of the best path that begins with it.
struct Onward {
  Index vertex = kNone;
  Cost cost = Cost::unreachable();
};

Onward best_arc(const Map& map, Index vertex, OneToManyQuery& to_end) {
  Onward best;
  map.for_each_arc(vertex, [&](Index next, Cost cost) {
    if (const Cost whole = cost + to_end.at(next); whole < best.cost) best = {next, whole};
  });
  return best;
}

// How far along its link a route joins or leaves `segment` at this place.
double along_m(const Map& map, const SnappedPoint& snapped, Index segment, bool is_start) {
  if (!snapped.is_on_junction || snapped.has_heading) return snapped.along_m;
  const auto shape = map.shapes[link_of(segment)];
  return is_start == runs_backward(segment) ? shape[shape.size() - 1].along_m : 0;
}

// Calls `on(step, point)` for each point of the route after its start.
template <class Visitor>
void for_each_point(const Map& map, const Vector<Step>& steps, const SnappedPoint& from,
                    const SnappedPoint& to, Visitor&& on) {
  for (size_t i = 0; i < steps.size(); ++i) {
    const Index segment = steps[i].segment;
    const auto shape = map.shapes[link_of(segment)];
    const double sign = runs_backward(segment) ? -1 : 1;
    const double after = i == 0 ? sign * along_m(map, from, segment, true) : -INFINITY;
    const double before =
        i + 1 == steps.size() ? sign * along_m(map, to, segment, false) : INFINITY;
    for (size_t n = 1; n < shape.size(); ++n) {
      const ShapePoint& at = shape[runs_backward(segment) ? shape.size() - 1 - n : n];
      if (after < sign * at.along_m && sign * at.along_m < before) on(i, at.point);
    }
  }
  on(std::max<size_t>(steps.size(), 1) - 1, to.point);
}

}  // namespace

Cost route_cost(const Map& map, const EdgePosition& from, const EdgePosition& to) {
  if (are_one_place(map, from, to)) return Cost();
  thread_local std::array<UpwardSearch, 2> searches;
  auto& [forward, backward] = searches;
  if (from.link != to.link) {
    forward.start_at(map, kOut, from);
    backward.start_at(map, kIn, to);
    return meet(map, forward, backward);
  }
  // On one link, a car must turn out of its segment to reach a place that is behind it.
  Cost best = Cost::unreachable();
  for_each_departure(map, from, [&](Index first, Cost behind) {
    if (const Cost ahead = ahead_on(map, first, to); behind <= ahead)
      best = least(best, ahead - behind);
    if (best <= map.cost_of(first) - behind) return;
    forward.start(map, kOut, map.leaves[map.end_junction(first)]);
    map.for_each_arc(first,
                     [&](Index next, Cost cost) { forward.add_source(next, cost - behind); });
    backward.start_at(map, kIn, to);
    best = least(best, meet(map, forward, backward));
  });
  return best;
}

LiveCost live_route_cost(const Map& map, const EdgePosition& from, const EdgePosition& to) {
  const Cost cost = route_cost(map, from, to);
  if (!map.tagged) return cost;
  return LiveCost::of_tagged(cost, route_cost(*map.tagged, tagged(map, from), tagged(map, to)));
}

Vector<Step> route_steps(const Map& map, const SnappedPoint& from, const SnappedPoint& to) {
  if (are_one_place(map, from, to)) return {};
  // The costs to the end tell which turn stays on the fastest path, so no shortcut needs unpacking.
  thread_local OneToManyQuery to_end;
  to_end.reset(map, to, kIn);
  Onward start;
  Cost driven{};
  for_each_departure(map, from, [&](Index first, Cost behind) {
    const bool must_turn = ahead_on(map, first, to) < behind;
    const Cost cost = (must_turn ? best_arc(map, first, to_end).cost : to_end.at(first)) - behind;
    if (cost < start.cost) start = {first, cost}, driven = behind;
  });
  if (!start.cost.reachable()) return {};

  Vector<Step> steps;
  auto [vertex, remaining] = start;
  while (!(ahead_on(map, vertex, to) - driven == remaining)) {
    const Index next = best_arc(map, vertex, to_end).vertex;
    if (next == kNone || steps.size() > map.segment_of.size())
      throw std::invalid_argument("map.turns and the shortcuts disagree");
    steps.push_back({map.segment_of[vertex], remaining - to_end.at(next)});
    vertex = next, remaining = to_end.at(next), driven = Cost();
  }
  steps.push_back({map.segment_of[vertex], remaining});
  return steps;
}

Vector<LatLng> route_shape(const Map& map, const SnappedPoint& from, const SnappedPoint& to) {
  Vector<LatLng> line{to_lat_lng(from.point)};
  for_each_point(map, route_steps(map, from, to), from, to,
                 [&](size_t, Point point) { line.push_back(to_lat_lng(point)); });
  return line;
}

Vector<TimedPoint> timed_route_shape(const Map& map, const SnappedPoint& from,
                                     const SnappedPoint& to) {
  const auto steps = route_steps(map, from, to);
  Vector<TimedPoint> line{{to_lat_lng(from.point), 0}};
  Point last = from.point;
  for_each_point(map, steps, from, to, [&](size_t step, Point point) {
    const Cost cost = steps.empty() ? Cost() : steps[step].cost;
    const double share = length(point - last) / std::max(cost.distance_m(), 0.1);
    line.push_back({to_lat_lng(last = point), line.back().map_s + share * cost.duration_s()});
  });
  return line;
}

}  // namespace shunlu
