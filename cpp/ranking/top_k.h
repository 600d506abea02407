#pragma once

#include <algorithm>

#include "arrays.h"

namespace shunlu {

// The positions of the `limit` highest scores, in no order. Minus infinity is never among them.
template <class TieBreak>
Vector<Index> top_k(const Vector<float>& scores, size_t limit, TieBreak&& wins_tie) {
  const auto before = [&](Index a, Index b) {
    return scores[a] != scores[b] ? scores[a] > scores[b] : wins_tie(a, b);
  };
  Vector<Index> kept;
  if (limit == 0) return kept;
  // Candidates pile up to twice the limit, and are then cut back. A heap would branch for each.
  const size_t most = std::min(2 * limit + 16, scores.size() + 1);
  kept.resize(most);
  size_t count = 0;
  float bar = std::numeric_limits<float>::lowest();
  const auto cut_back = [&] {
    std::nth_element(kept.begin(), kept.begin() + (limit - 1), kept.begin() + count, before);
    count = limit;
    bar = scores[kept[limit - 1]];
  };
  for (Index i = 0; i < scores.size(); ++i) {
    kept[count] = i;
    count += scores[i] >= bar;
    if (count == most) cut_back();
  }
  if (count > limit) cut_back();
  kept.resize(count);
  return kept;
}

}  // namespace shunlu
