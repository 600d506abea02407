// The fine ranker's input. A row holds a match's measures and then the shared features.
#pragma once

#include "ranking/shortlist.h"

namespace shunlu {

inline size_t feature_count(const Shortlist& shortlist) {
  return kMeasureNames.size() + shortlist.requester.shared_features.size();
}

// Writes one row of `feature_count` floats for each position in the feasible matches.
inline void write_features(const Shortlist& shortlist, const Vector<Index>& positions, float* out) {
  const Vector<float>& shared = shortlist.requester.shared_features;
  for (const Index position : positions) {
    const Measures measures = measures_of(shortlist.matches.rows[position]);
    out = std::copy(measures.begin(), measures.end(), out);
    out = std::copy(shared.begin(), shared.end(), out);
  }
}

// Picks matches to log for training: half spread evenly over all the feasible matches, and half
// over the shortlist.
inline Vector<Index> sample_positions(const Shortlist& shortlist, size_t count) {
  const size_t total = shortlist.matches.size();
  Vector<Index> positions;
  for (size_t i = 0; i < count / 2 && total > 0; ++i) {
    positions.push_back((2 * i + 1) * total / count);
    positions.push_back(shortlist.positions[(2 * i + 1) * shortlist.size() / count]);
  }
  return positions;
}

}  // namespace shunlu
