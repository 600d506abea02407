#include "roads/turn_graph.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>

namespace shunlu {
namespace {

constexpr double kSharpestTurnS = 7.5;
constexpr double kUTurnS = 20;
// Mappers round off corners, so the very last piece of a road says little about its direction.
constexpr double kLookAheadM = 10;

using Run = Vector<Index>;

// What a car remembers of where it came from: no more than can limit where it goes.
struct State {
  Run run;        // ends with the present segment
  bool arriving;  // it has left the public roads, and may not return to them

  bool operator<(const State& other) const {
    return std::tie(run, arriving) < std::tie(other.run, other.arriving);
  }
};

class Restrictions {
 public:
  explicit Restrictions(const Lists<Index, Span>& forbidden) {
    for (size_t i = 0; i < forbidden.size(); ++i) {
      const auto run = forbidden[i];
      whole_.emplace(run.begin(), run.end());
      for (size_t n = 2; n < run.size(); ++n) begun_.emplace(run.begin(), run.begin() + n);
    }
  }

  // The longest begun restriction after driving on to `next`, or nothing if that is forbidden.
  std::optional<Run> extend(Run run, Index next) const {
    run.push_back(next);
    Run longest{next};
    for (size_t n = 2; n <= run.size(); ++n) {
      const Run tail(run.end() - n, run.end());
      if (whole_.count(tail)) return std::nullopt;
      if (begun_.count(tail)) longest = tail;
    }
    return longest;
  }

 private:
  std::set<Run> whole_, begun_;
};

Point leaving_direction(const BuiltMap& map, Index segment) {
  const auto shape = map.shapes[link_of(segment)];
  const size_t last = shape.size() - 1;
  const auto at = [&](size_t i) { return shape[runs_backward(segment) ? last - i : i]; };
  size_t ahead = 1;
  while (ahead < last && std::abs(at(ahead).along_m - at(0).along_m) < kLookAheadM) ++ahead;
  const Point direction = at(ahead).point - at(0).point;
  return direction * (1 / std::max(length(direction), 1e-9));
}

double turn_s(double angle_deg) {
  return kSharpestTurnS / (1 + std::exp(6.5 - 13 * angle_deg / 180));
}

// The time from the end of one segment to the start of the next; infinite if it cannot be driven.
double crossing_s(const Streets& streets, const BuiltMap& map, Index from, Index to) {
  const auto exits = map.exits[streets.end_junction(from)];
  const double delay_s = streets.end_delay_s[from];
  if (to == opposite(from)) {
    if (std::isinf(delay_s)) return kUTurnS + turn_s(180);
    const bool road_just_goes_on =
        exits.size() == 2 && std::all_of(exits.begin(), exits.end(), [&](Index exit) {
          return streets.is_open(exit) && streets.is_open(opposite(exit)) &&
                 streets.ends_only[exit] == streets.ends_only[from];
        });
    return road_just_goes_on ? INFINITY : delay_s + kUTurnS + turn_s(180);
  }
  if (exits.size() <= 2) return delay_s;
  const double cosine = -dot(leaving_direction(map, opposite(from)), leaving_direction(map, to));
  return delay_s + turn_s(std::acos(std::clamp(cosine, -1.0, 1.0)) / kRadiansPerDegree);
}

}  // namespace

TurnGraph make_turn_graph(const Streets& streets, const BuiltMap& map) {
  const Restrictions restrictions(streets.forbidden);
  TurnGraph graph{{}, Vector<Index>(streets.segment_count())};
  std::iota(graph.segment_of.begin(), graph.segment_of.end(), 0);

  std::map<State, Index> copy_with;
  Vector<State> copy_states;
  const auto vertex_for = [&](const State& state) {
    if (state.run.size() == 1 && !state.arriving) return state.run[0];
    const auto [entry, is_new] = copy_with.emplace(state, graph.segment_of.size());
    if (is_new) {
      graph.segment_of.push_back(state.run.back());
      copy_states.push_back(state);
    }
    return entry->second;
  };

  // Copies join the end of the list as they are found.
  for (Index vertex = 0; vertex < graph.segment_of.size(); ++vertex) {
    const Index from = graph.segment_of[vertex];
    const State state =
        vertex == from ? State{{from}, false} : copy_states[vertex - streets.segment_count()];
    auto& turns = graph.turns.emplace_back();
    if (!streets.is_open(from)) continue;
    for (const Index to : map.exits[streets.end_junction(from)]) {
      if (!streets.is_open(to) || (state.arriving && !streets.ends_only[to])) continue;
      const double cross_s = crossing_s(streets, map, from, to);
      const auto run = restrictions.extend(state.run, to);
      if (std::isinf(cross_s) || !run) continue;
      const bool arriving = state.arriving || (streets.ends_only[to] && !streets.ends_only[from]);
      const auto delay_ms = std::llround(cross_s * streets.turn_factor[from] * 1000);
      turns.push_back({vertex_for({*run, arriving}), static_cast<uint32_t>(delay_ms)});
    }
  }
  return graph;
}

}  // namespace shunlu
