#pragma once

#include <algorithm>
#include <cmath>

#include "arrays.h"

namespace shunlu {

// The `limit` highest scores among `count`, in no order. At the cut, the lower name wins a tie.
//
// Comparisons that go either way are slow, so a histogram first finds where the cut must lie.
template <class Score, class Name>
Vector<int64_t> top(size_t count, size_t limit, Score&& score, Name&& name) {
  constexpr int kBins = 256;
  Vector<float> scores(count);
  float low = INFINITY, high = -INFINITY;
  for (size_t i = 0; i < count; ++i) {
    const float value = scores[i] = score(i);
    low = value < low && value > -INFINITY ? value : low;
    high = value > high && value < INFINITY ? value : high;
  }
  const double per_bin = high > low ? (kBins - 1) / (double{high} - low) : 1;
  Vector<uint8_t> bins(count);
  for (size_t i = 0; i < count; ++i) {
    const double bin = (double{scores[i]} - low) * per_bin;
    bins[i] = static_cast<uint8_t>(std::min(bin > 0 ? bin : 0, kBins - 1.0));
  }
  uint32_t sizes[kBins] = {};
  for (const uint8_t bin : bins) ++sizes[bin];
  int cut = kBins - 1;
  size_t above = 0;
  while (cut > 0 && above + sizes[cut] < limit) above += sizes[cut--];

  Vector<int64_t> kept, close;
  kept.reserve(std::min(count, limit));
  for (size_t i = 0; i < count; ++i)
    if (bins[i] >= cut) (bins[i] > cut ? kept : close).push_back(i);
  const auto last = close.begin() + std::min(close.size(), limit - above);
  std::nth_element(close.begin(), last, close.end(), [&](int64_t a, int64_t b) {
    return scores[a] != scores[b] ? scores[a] > scores[b] : name(a) < name(b);
  });
  kept.insert(kept.end(), close.begin(), last);
  return kept;
}

}  // namespace shunlu
