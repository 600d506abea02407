#pragma once

#include "assign/ruin_recreate.h"

namespace shunlu {

// Splits the trips at random into sets that are alike in time, origin and destination. Each waiting
// order goes with one of its trips. The split does not depend on the number of threads.
Vector<Subproblem> decompose(const Problem& problem, const PairGraph& pairs,
                             const SearchState& state, Random& random);

}  // namespace shunlu
