#pragma once

#include "assign/solution.h"
#include "assign/time_limit.h"

namespace shunlu {

struct SearchBudget {
  // With a number of steps, the temperature does not depend on the time, so a run is repeatable.
  std::optional<size_t> steps;
  TimeLimit limit;
  uint64_t seed;
  size_t threads, max_tree_bytes;
};

// Searches on from `start`, with nothing promised to the new riders, and gives the best solution
// that it sees. It adds the steps that it takes to `step_count`.
Solution improve(const Problem& problem, PairGraph& pairs, const Solution& start,
                 const SearchBudget& budget, size_t& step_count);

}  // namespace shunlu
