#pragma once

#include <cmath>
#include <stdexcept>

#include "book/match.h"

namespace shunlu {

// A network of one small hidden layer, cheap enough to score every feasible match. Its inputs are a
// match's measures and then what is known of the requester, which is the same for every match.
class CoarseRanker {
 public:
  static constexpr size_t kUnits = 16;
  using Layer = std::array<float, kUnits>;

  // `imputed` stands in for an input that is NaN.
  CoarseRanker(Span<Layer> weights, Span<float> imputed, Layer bias, Layer output)
      : weights_(weights.begin(), weights.end()),
        imputed_(imputed.begin(), imputed.end()),
        bias_(bias),
        output_(output) {
    if (weights.size() != imputed.size() || imputed.size() < kMeasureNames.size())
      throw std::invalid_argument("the weights do not match the inputs");
  }

  Vector<float> scores(const Vector<Match>& matches, const Vector<float>& requester) const {
    Sums start;
    for (size_t i = 0; i < start.size(); ++i) start[i] = four(bias_, i);
    for (size_t i = 0; i < requester.size() && kMeasureNames.size() + i < imputed_.size(); ++i)
      add(start, kMeasureNames.size() + i, requester[i]);
    Vector<float> scores(matches.size());
    for (size_t row = 0; row < matches.size(); ++row) {
      const Measures measures = measures_of(matches[row]);
      Sums sums = start;
      for (size_t i = 0; i < measures.size(); ++i) add(sums, i, measures[i]);
      Four total{};
      for (size_t i = 0; i < sums.size(); ++i)
        total += four(output_, i) * (sums[i] > 0 ? sums[i] : 0);
      const float score = (total[0] + total[1]) + (total[2] + total[3]);
      scores[row] = std::isfinite(score) ? score : 0;
    }
    return scores;
  }

 private:
  // Every x86-64 and Arm processor has registers of this width.
  using Four = float __attribute__((vector_size(16)));
  using Sums = std::array<Four, kUnits / 4>;

  static Four four(const Layer& layer, size_t i) {
    Four values;
    __builtin_memcpy(&values, &layer[4 * i], sizeof values);
    return values;
  }

  void add(Sums& sums, size_t input, float value) const {
    if (std::isnan(value)) value = imputed_[input];
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += four(weights_[input], i) * value;
  }

  Vector<Layer> weights_;
  Vector<float> imputed_;
  Layer bias_, output_;
};

}  // namespace shunlu
