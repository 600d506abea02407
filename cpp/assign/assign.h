// Assigns orders to trips: the most riders, and then the least added driving.
#pragma once

#include "assign/plan.h"
#include "assign/problem.h"

namespace shunlu {

inline constexpr size_t kMaxPairs = 20'000'000;

struct TooManyPairs : std::runtime_error {
  TooManyPairs() : std::runtime_error("too many pairs of a trip and an order fit") {}
};

struct AssignOptions {
  double start_limit_s;  // for recall and for booking in turn
  double limit_s;        // for all of it
  std::optional<size_t> steps;
  uint64_t seed;
  size_t threads, max_tree_bytes;
  double max_shift_s;  // from a promised pickup time
};

struct Assignment {
  // Each trip that takes new riders, with those in the order of their insertion.
  Vector<std::pair<Index, Vector<NewRider>>> trips;
  size_t in_turn_count = 0, upper_bound = 0, pair_count = 0, step_count = 0;
  bool has_tried_all = false;  // whether recall and booking in turn were done in time
};

Assignment assign(const Problem& problem, const AssignOptions& options);

}  // namespace shunlu
