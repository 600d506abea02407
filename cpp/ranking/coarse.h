#pragma once

#include "book/match_table.h"

namespace shunlu {

// A network of one small hidden layer, cheap enough to score every feasible match. Its inputs are a
// match's measures and then what is known of the requester, which is the same for every match.
class CoarseRanker {
 public:
  static constexpr size_t kUnits = 16;
  using Layer = std::array<float, kUnits>;

  // `imputed` stands in for an input that is NaN.
  CoarseRanker(Span<Layer> weights, Span<float> imputed, Layer bias, Layer output);

  Vector<float> scores(const MatchTable& matches, const Vector<float>& requester) const;

 private:
  Vector<Layer> weights_;
  Vector<float> imputed_;
  Layer bias_, output_;
  Vector<uint8_t> inputs_;
  size_t unit_count_ = 0;
};

}  // namespace shunlu
