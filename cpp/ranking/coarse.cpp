#include "ranking/coarse.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "vectorized.h"

namespace shunlu {
namespace {

constexpr size_t kUnits = CoarseRanker::kUnits, kMeasures = kMeasureNames.size();
// So many matches are scored together, each in a SIMD lane.
constexpr size_t kBlock = MatchTable::kPadding;
// So many units are summed together, since one sum would wait for each of its additions.
constexpr size_t kTogether = 4;

using Block = float __attribute__((vector_size(4 * kBlock)));
using BlockBits = uint32_t __attribute__((vector_size(4 * kBlock)));

struct Network {
  Span<CoarseRanker::Layer> weights;
  Span<float> imputed;
  Span<uint8_t> inputs;  // those that have any weight
  size_t unit_count;     // no later one counts
  CoarseRanker::Layer start, output;
};

// The sums are the same with any width of register. `scores` has room for whole blocks.
SHUNLU_VECTORIZED void score_all(const Network& network, const MatchTable& matches, float* scores) {
  for (size_t first = 0; first < matches.size(); first += kBlock) {
    // It compares by bits, for the reason that CostLanes does.
    Block values[kMeasures], total{};
    for (const size_t input : network.inputs) {
      BlockBits bits;
      std::memcpy(&bits, matches.column(input).data() + first, sizeof bits);
      const BlockBits is_nan = -((0x7F800000 - (bits & 0x7FFFFFFF)) >> 31);
      values[input] =
          Block((bits & ~is_nan) | (BlockBits(Block{} + network.imputed[input]) & is_nan));
    }
    for (size_t unit = 0; unit < network.unit_count; unit += kTogether) {
      Block sums[kTogether];
      for (size_t i = 0; i < kTogether; ++i) sums[i] = Block{} + network.start[unit + i];
      for (const size_t input : network.inputs)
        for (size_t i = 0; i < kTogether; ++i)
          sums[i] += network.weights[input][unit + i] * values[input];
      for (size_t i = 0; i < kTogether; ++i)
        total +=
            network.output[unit + i] * Block(BlockBits(sums[i]) & ((BlockBits(sums[i]) >> 31) - 1));
    }
    const BlockBits is_finite = -(((BlockBits(total) & 0x7FFFFFFF) - 0x7F800000) >> 31);
    total = Block(BlockBits(total) & is_finite);
    std::memcpy(scores + first, &total, sizeof total);
  }
}

}  // namespace

CoarseRanker::CoarseRanker(Span<Layer> weights, Span<float> imputed, Layer bias, Layer output)
    : weights_(weights.begin(), weights.end()),
      imputed_(imputed.begin(), imputed.end()),
      bias_(bias),
      output_(output) {
  if (weights.size() != imputed.size() || imputed.size() < kMeasures)
    throw std::invalid_argument("the weights do not match the inputs");
  for (uint8_t input = 0; input < kMeasures; ++input)
    if (weights[input] != Layer{}) inputs_.push_back(input);
  for (size_t unit = 0; unit < kUnits; ++unit)
    if (output[unit] != 0) unit_count_ = unit + 1;
}

Vector<float> CoarseRanker::scores(const MatchTable& matches,
                                   const Vector<float>& requester) const {
  Network network{
      span_of(weights_), span_of(imputed_), span_of(inputs_), unit_count_, bias_, output_};
  for (size_t i = 0, input = kMeasures; i < requester.size() && input < imputed_.size();
       ++i, ++input) {
    const float value = std::isnan(requester[i]) ? imputed_[input] : requester[i];
    for (size_t unit = 0; unit < kUnits; ++unit)
      network.start[unit] += weights_[input][unit] * value;
  }
  Vector<float> scores(matches.size() + kBlock);
  score_all(network, matches, scores.data());
  scores.resize(matches.size());
  return scores;
}

}  // namespace shunlu
