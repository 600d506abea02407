#pragma once

#include <algorithm>
#include <functional>

#include "arrays.h"

namespace shunlu {

// At least `limit` of the scores reach it, and few more. It deals the scores into twice as many
// groups, which takes no branch, and goes by the greatest of each.
inline float bar_of_top(const Vector<float>& scores, size_t limit) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const size_t groups = (2 * limit + 15) / 16 * 16;
  if (scores.size() < 2 * groups) return kLowest;
  Vector<float> greatest(groups, kLowest);
  for (size_t first = 0; first + groups <= scores.size(); first += groups)
    for (size_t i = 0; i < groups; ++i) greatest[i] = std::max(greatest[i], scores[first + i]);
  std::nth_element(greatest.begin(), greatest.begin() + (limit - 1), greatest.end(),
                   std::greater());
  return greatest[limit - 1];
}

// The positions of the `limit` highest scores, in no order. Minus infinity is never among them.
template <class TieBreak>
Vector<Index> top_k(const Vector<float>& scores, size_t limit, TieBreak&& wins_tie) {
  if (limit == 0) return {};
  const float bar = bar_of_top(scores, limit);
  Vector<Index> kept(scores.size() + 1);
  size_t count = 0;
  for (Index i = 0; i < scores.size(); ++i) {
    kept[count] = i;
    count += scores[i] >= bar;
  }
  if (count > limit)
    std::nth_element(kept.begin(), kept.begin() + (limit - 1), kept.begin() + count,
                     [&](Index a, Index b) {
                       return scores[a] != scores[b] ? scores[a] > scores[b] : wins_tie(a, b);
                     });
  kept.resize(std::min(count, limit));
  return kept;
}

}  // namespace shunlu
