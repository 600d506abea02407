// The scores of matches where there is no model. Each reads a row that starts with the measures.
#pragma once

#include <cmath>

#include "book/match.h"

namespace shunlu {

constexpr size_t measure_at(size_t offset) {
  return (offset - offsetof(Match, detour_s)) / sizeof(float);
}

inline constexpr float kTimeWeight = 0.8f, kSharedWeight = 0.2f;

// It reads only these two, so that a match that is better in both always ranks higher.
inline float on_the_way_score(const float* row) {
  // A trip with no destination has no time overlap.
  return kTimeWeight * std::fmax(row[measure_at(offsetof(Match, time_overlap))], 0.f) +
         kSharedWeight * row[measure_at(offsetof(Match, shared_fraction))];
}

inline float nearest_score(const float* row) {
  return 300 / (300 + row[measure_at(offsetof(Match, approach_s))]);
}

}  // namespace shunlu
