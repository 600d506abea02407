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

struct Network {
  Span<CoarseRanker::Layer> weights;
  Span<float> imputed;
  Span<uint8_t> inputs;  // those that have any weight
  size_t unit_count;     // no later one counts
  CoarseRanker::Layer start, output;
};

// The sums are the same with any width of register. `scores` has room for whole blocks.
template <size_t kLanes>
[[gnu::always_inline]] inline void score_in_lanes(const Network& network, const MatchTable& matches,
                                                  float* scores) {
  typedef float Lanes __attribute__((vector_size(4 * kLanes)));
  constexpr size_t kParts = kBlock / kLanes;
  const size_t count = network.inputs.size();
  for (size_t first = 0; first < matches.size(); first += kBlock) {
    Lanes values[kMeasures][kParts], totals[kParts] = {};
    for (size_t i = 0; i < count; ++i) {
      const size_t input = network.inputs[i];
      for (size_t part = 0; part < kParts; ++part) {
        Lanes read;
        std::memcpy(&read, matches.column(input).data() + first + part * kLanes, sizeof read);
        values[i][part] = read == read ? read : Lanes{} + network.imputed[input];
      }
    }
    for (size_t unit = 0; unit < network.unit_count; unit += kTogether) {
      Lanes sums[kTogether][kParts];
      for (size_t n = 0; n < kTogether; ++n)
        for (Lanes& sum : sums[n]) sum = Lanes{} + network.start[unit + n];
      for (size_t i = 0; i < count; ++i) {
        const float* const weights = &network.weights[network.inputs[i]][unit];
        for (size_t n = 0; n < kTogether; ++n)
          for (size_t part = 0; part < kParts; ++part)
            sums[n][part] += weights[n] * values[i][part];
      }
      for (size_t n = 0; n < kTogether; ++n)
        for (size_t part = 0; part < kParts; ++part)
          totals[part] += network.output[unit + n] * (sums[n][part] < 0 ? 0 : sums[n][part]);
    }
    // Only a finite total, less itself, is zero.
    for (Lanes& total : totals) total = total - total == 0 ? total : 0;
    std::memcpy(scores + first, totals, sizeof totals);
  }
}

// GCC keeps a vector that is wider than the registers in memory, which takes four times as long.
SHUNLU_VECTORIZED void score_all(const Network& network, const MatchTable& matches, float* scores) {
  switch (register_bytes()) {
    case 64:
      return score_in_lanes<16>(network, matches, scores);
    case 32:
      return score_in_lanes<8>(network, matches, scores);
    default:
      return score_in_lanes<4>(network, matches, scores);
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
