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
  Span<CoarseRanker::Term> item_terms;
  const float* item_values;  // a row for each match
  size_t item_width;
};

[[gnu::always_inline]] inline size_t row_of(const CoarseRanker::Term& term, float value) {
  const size_t missing = term.table.size() - 1;
  if (term.is_category) return value >= 0 && value < missing ? static_cast<size_t>(value) : missing;
  // A binary search with no branches.
  size_t bin = 0;
  for (size_t step = (CoarseRanker::kCuts + 1) / 2; step > 0; step /= 2)
    bin += step * (term.cuts[bin + step - 1] < value);
  return value == value ? bin : missing;
}

// `sums` are the hidden layer's, in registers.
template <class Lanes, size_t kParts>
[[gnu::always_inline]] inline void add_term(const CoarseRanker::Term& term, float value,
                                            Lanes (&sums)[kParts]) {
  Lanes row[kParts], slope[kParts];
  std::memcpy(row, &term.table[row_of(term, value)], sizeof row);
  std::memcpy(slope, &term.slope, sizeof slope);
  const float clipped = value == value ? std::min(std::max(value, term.low), term.high) : 0;
  for (size_t part = 0; part < kParts; ++part) sums[part] += row[part] + clipped * slope[part];
}

// Gives the block's matches their own starts of the hidden layer, by unit and then by match.
template <class Lanes, size_t kParts>
[[gnu::always_inline]] inline void start_by_item(const Network& network, size_t first, size_t count,
                                                 float (&starts)[kUnits][kBlock]) {
  for (size_t match = 0; match < count; ++match) {
    const float* const values = network.item_values + (first + match) * network.item_width;
    Lanes sums[kParts];
    std::memcpy(sums, &network.start, sizeof sums);
    for (const CoarseRanker::Term& term : network.item_terms)
      add_term(term, values[term.column], sums);
    CoarseRanker::Layer layer;
    std::memcpy(&layer, sums, sizeof layer);
    for (size_t unit = 0; unit < kUnits; ++unit) starts[unit][match] = layer[unit];
  }
}

// The sums are the same with any width of register. `scores` has room for whole blocks.
template <size_t kLanes>
[[gnu::always_inline]] inline void score_in_lanes(const Network& network, const MatchTable& matches,
                                                  float* scores) {
  typedef float Lanes __attribute__((vector_size(4 * kLanes)));
  constexpr size_t kParts = kBlock / kLanes;
  const size_t count = network.inputs.size();
  float starts[kUnits][kBlock];
  for (size_t unit = 0; unit < kUnits; ++unit)
    std::fill_n(starts[unit], kBlock, network.start[unit]);
  for (size_t first = 0; first < matches.size(); first += kBlock) {
    if (network.item_terms.size() > 0)
      start_by_item<Lanes, kUnits / kLanes>(network, first,
                                            std::min(kBlock, matches.size() - first), starts);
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
        for (size_t part = 0; part < kParts; ++part)
          std::memcpy(&sums[n][part], &starts[unit + n][part * kLanes], sizeof(Lanes));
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

void check(const CoarseRanker::Term& term, size_t width) {
  const auto is_finite = [](float cut) { return cut < INFINITY; };
  const size_t bins = 1 + std::count_if(term.cuts.begin(), term.cuts.end(), is_finite);
  if (term.column >= width || term.table.size() < (term.is_category ? 1 : bins + 1) ||
      !std::is_partitioned(term.cuts.begin(), term.cuts.end(), is_finite))
    throw std::invalid_argument("a term does not match its input");
}

}  // namespace

CoarseRanker::CoarseRanker(Span<Layer> weights, Span<float> imputed, Layer bias, Layer output,
                           Vector<Term> requester_terms, Vector<Term> item_terms,
                           ItemFeaturesPtr item_features)
    : weights_(weights.begin(), weights.end()),
      imputed_(imputed.begin(), imputed.end()),
      bias_(bias),
      output_(output),
      requester_terms_(std::move(requester_terms)),
      item_terms_(std::move(item_terms)),
      item_features_(std::move(item_features)) {
  if (weights.size() != kMeasures || imputed.size() != kMeasures)
    throw std::invalid_argument("the weights do not match the inputs");
  for (const Term& term : requester_terms_) check(term, SIZE_MAX);
  for (const Term& term : item_terms_) check(term, item_features_ ? item_features_->width() : 0);
  for (uint8_t input = 0; input < kMeasures; ++input)
    if (weights[input] != Layer{}) inputs_.push_back(input);
  for (size_t unit = 0; unit < kUnits; ++unit)
    if (output[unit] != 0) unit_count_ = unit + 1;
}

Vector<float> CoarseRanker::scores(const MatchTable& matches, const Vector<float>& shared_features,
                                   double time_s) const {
  float start[kUnits];
  std::copy(bias_.begin(), bias_.end(), start);
  for (const Term& term : requester_terms_) add_term(term, shared_features.at(term.column), start);

  const size_t width = item_terms_.empty() ? 0 : item_features_->width();
  Vector<float> item_values(matches.size() * width);
  if (width > 0) {
    Vector<const Listing*> items(matches.size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = &matches.item(i);
    item_features_->write(span_of(items), time_s, item_values.data());
  }

  Network network{span_of(weights_), span_of(imputed_),    span_of(inputs_),   unit_count_, {},
                  output_,           span_of(item_terms_), item_values.data(), width};
  std::copy_n(start, kUnits, network.start.begin());
  Vector<float> scores(matches.size() + kBlock);
  score_all(network, matches, scores.data());
  scores.resize(matches.size());
  return scores;
}

}  // namespace shunlu
