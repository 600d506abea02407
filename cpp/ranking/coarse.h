#pragma once

#include <cmath>
#include <stdexcept>

#include "book/match.h"
#include "vectorized.h"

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

  // The sums are the same with any width of register.
  SHUNLU_VECTORIZED
  Vector<float> scores(const Vector<Match>& matches, const Vector<float>& requester) const {
    Sums start;
    __builtin_memcpy(&start, &bias_, sizeof start);
    for (size_t i = 0; i < requester.size() && kMeasureNames.size() + i < imputed_.size(); ++i)
      add(start, kMeasureNames.size() + i, requester[i]);
    Sums output;
    __builtin_memcpy(&output, &output_, sizeof output);
    Vector<float> scores(matches.size());
    for (size_t row = 0; row < matches.size(); ++row) {
      const Measures measures = measures_of(matches[row]);
      Sums sums = start;
      for (size_t i = 0; i < measures.size(); ++i) add(sums, i, measures[i]);
      Eight total{};
      for (size_t i = 0; i < sums.size(); ++i) total += output[i] * (sums[i] > 0 ? sums[i] : 0);
      const float score = ((total[0] + total[4]) + (total[1] + total[5])) +
                          ((total[2] + total[6]) + (total[3] + total[7]));
      scores[row] = std::isfinite(score) ? score : 0;
    }
    return scores;
  }

 private:
  using Eight = float __attribute__((vector_size(32)));
  using Sums = std::array<Eight, kUnits / 8>;

  [[gnu::always_inline]] void add(Sums& sums, size_t input, float value) const {
    if (std::isnan(value)) value = imputed_[input];
    for (size_t i = 0; i < sums.size(); ++i) {
      Eight weights;
      __builtin_memcpy(&weights, &weights_[input][8 * i], sizeof weights);
      sums[i] += weights * value;
    }
  }

  Vector<Layer> weights_;
  Vector<float> imputed_;
  Layer bias_, output_;
};

}  // namespace shunlu
