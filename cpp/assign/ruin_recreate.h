// Ruin and recreate (Schrimpf, Schneider, Stamm-Wilbrandt and Dueck), with simulated annealing.
#pragma once

#include "assign/random.h"
#include "assign/solution.h"
#include "assign/time_limit.h"

namespace shunlu {

// The solution that the search stands at.
struct SearchState {
  Vector<PlanTree> trees;        // by trip
  Vector<PlanTree::Node> nodes;  // by trip
  Vector<Index> trips;           // by order, and kNone for one that waits
};

// Some trips, their riders, and some of the waiting orders. Subproblems that share none of those
// may be searched at the same time.
struct Subproblem {
  Vector<Index> trips, orders;
};

// Both are in seconds of driving.
struct Annealing {
  double rider_worth_s, temperature_s;
};

// Takes that many steps, or fewer if the time runs out, and gives how many.
size_t ruin_and_recreate(const Subproblem& part, const PairGraph& pairs, SearchState& state,
                         Annealing annealing, size_t steps, Random random, const TimeLimit& limit);

}  // namespace shunlu
