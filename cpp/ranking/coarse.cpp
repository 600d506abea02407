#include "ranking/coarse.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "vectorized.h"

namespace shunlu {
namespace {

constexpr size_t kUnits = CoarseRanker::kUnits, kMeasures = kMeasureNames.size();
// So many matches are scored together, each in a SIMD lane.
constexpr size_t kBlock = 32;

struct Network {
  Span<CoarseRanker::Layer> weights;
  Span<float> imputed;
  Span<uint8_t> inputs, units;  // those that have any weight
  CoarseRanker::Layer start, output;
};

// The sums are the same with any width of register. `scores` has room for whole blocks.
SHUNLU_VECTORIZED void score_all(const Network& network, const Vector<Match>& matches,
                                 float* scores) {
  for (size_t first = 0; first < matches.size(); first += kBlock) {
    alignas(64) float columns[kMeasures][kBlock], totals[kBlock] = {};
    for (size_t row = 0; row < kBlock; ++row) {
      const Match& match = matches[std::min(first + row, matches.size() - 1)];
      const auto* const bytes = reinterpret_cast<const char*>(&match) + offsetof(Match, detour_s);
      for (size_t input = 0; input < kMeasures; ++input)
        std::memcpy(&columns[input][row], bytes + input * sizeof(float), sizeof(float));
    }
    for (const size_t input : network.inputs)
      for (float& value : columns[input]) value = value == value ? value : network.imputed[input];
    for (const size_t unit : network.units) {
      alignas(64) float sums[kBlock];
      for (float& sum : sums) sum = network.start[unit];
      for (const size_t input : network.inputs) {
        const float weight = network.weights[input][unit];
        for (size_t row = 0; row < kBlock; ++row) sums[row] += weight * columns[input][row];
      }
      const float output = network.output[unit];
      for (size_t row = 0; row < kBlock; ++row) totals[row] += output * std::max(0.f, sums[row]);
    }
    for (size_t row = 0; row < kBlock; ++row)
      scores[first + row] = std::abs(totals[row]) < INFINITY ? totals[row] : 0;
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
  for (uint8_t unit = 0; unit < kUnits; ++unit)
    if (output[unit] != 0) units_.push_back(unit);
}

Vector<float> CoarseRanker::scores(const Vector<Match>& matches,
                                   const Vector<float>& requester) const {
  Network network{
      span_of(weights_), span_of(imputed_), span_of(inputs_), span_of(units_), bias_, output_};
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
