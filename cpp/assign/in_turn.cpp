#include "assign/in_turn.h"

namespace shunlu {

bool book_in_turn(const Problem& problem, PairGraph& pairs, double max_shift_s,
                  const TimeLimit& limit, Solution& solution) {
  solution = {Vector<Riders>(problem.trip_count()), {}};
  Vector<Plan> plans(problem.trip_count());
  Vector<Vector<Index>> recalled;  // by trip: for its present plan
  for (Index trip = 0; trip < plans.size(); ++trip) {
    plans[trip].reset(problem.trip(trip), problem.now_s());
    recalled.push_back(pairs.orders_of(trip));
  }

  Inserter inserter;
  for (Index order = 0; order < problem.order_count(); ++order) {
    if (limit.has_passed()) return false;
    std::optional<std::pair<Index, Match>> best;
    for (const Index trip : pairs.trips_of(order)) {
      if (!std::binary_search(recalled[trip].begin(), recalled[trip].end(), order)) continue;
      const auto outcome = inserter.best_insertion(plans[trip], problem.orders_for(trip), order);
      const Match* const match = std::get_if<Match>(&outcome);
      if (!match) continue;
      if (!best || std::pair(match->detour_s, trip) < std::pair(best->second.detour_s, best->first))
        best = {trip, *match};
    }
    if (!best) continue;
    const auto& [trip, match] = *best;
    plans[trip].add(*match.order, Placement::of(match), max_shift_s,
                    &problem.orders_for(trip).labels);
    solution.riders[trip].push_back(order);
    ++solution.objective.served_count;
    solution.objective.added_s += match.detour_s;
    pairs.add(trip, recalled[trip] = problem.recall(trip, plans[trip].trip()));
  }
  return true;
}

}  // namespace shunlu
