#pragma once

#include "ranking/rerank.h"

namespace shunlu {

// One row of the final list.
struct Ranked {
  Match match;
  int64_t start_cell, end_cell;
  RerankedItem reranked;
  uint32_t channels;
};

}  // namespace shunlu
