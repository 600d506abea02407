#pragma once

#include "assign/problem.h"

namespace shunlu {

// No assignment over these pairs serves more orders. It is a maximum flow, in which a trip takes as
// many of its orders as it has stops for, and one with no destination any order at all.
size_t upper_bound(const Problem& problem, const PairGraph& pairs);

}  // namespace shunlu
