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
  Vector<Index> heap;  // its front is the worst
  if (limit == 0) return heap;
  heap.reserve(std::min(limit, scores.size()));
  float bar = std::numeric_limits<float>::lowest();
  for (Index i = 0; i < scores.size(); ++i) {
    if (!(scores[i] >= bar)) continue;
    if (heap.size() == limit) {
      if (!before(i, heap.front())) continue;
      std::pop_heap(heap.begin(), heap.end(), before);
      heap.pop_back();
    }
    heap.push_back(i);
    std::push_heap(heap.begin(), heap.end(), before);
    if (heap.size() == limit) bar = scores[heap.front()];
  }
  return heap;
}

}  // namespace shunlu
