#pragma once

#include "ranking/rerank.h"

namespace shunlu {

// One row of the final list.
struct Ranked {
  Fit fit;
  int64_t start_cell, end_cell;
  Placing placing;
  uint32_t channels;
};

}  // namespace shunlu
