#include "ranking/order_types.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace shunlu {
namespace {

constexpr int64_t kField = 1000;
constexpr int64_t kOverlaps = 101;

// Truncates a value to the range from 0 to `highest`. NaN becomes 0.
int64_t whole(float value, float highest) {
  return static_cast<int32_t>(value > 0 ? std::min(value, highest) : 0);
}

}  // namespace

int64_t order_type_code(float price_minor, float approach_m, float onward_m, float overlap,
                        float price_step_minor) {
  int64_t code = whole(price_minor / price_step_minor, 99'999);
  code = code * kField + whole(approach_m / 1000, kField - 1);
  code = code * kField + whole(onward_m / 1000, kField - 1);
  return code * kField + whole(overlap * 100 + 0.5f, kOverlaps - 1);
}

OrderTypeEmbeddings::OrderTypeEmbeddings(Span<int64_t> codes, Span<Embedding> embeddings,
                                         float price_step_minor)
    : price_step_minor_(price_step_minor), embeddings_(embeddings.begin(), embeddings.end()) {
  const auto is_no_code = [](int64_t code) { return code < 0 || code >= 100'000'000'000'000; };
  if (codes.size() != embeddings.size() || !std::is_sorted(codes.begin(), codes.end()) ||
      std::any_of(codes.begin(), codes.end(), is_no_code))
    throw std::invalid_argument("the codes must ascend, each with its embedding");
  Vector<Slot> families;
  for (size_t first = 0, end; first < codes.size(); first = end) {
    const int64_t family = codes[first] / kField;
    end = std::lower_bound(codes.begin(), codes.end(), (family + 1) * kField) - codes.begin();
    families.push_back({family, static_cast<Index>(nearest_.size())});
    size_t row = first;
    for (int64_t code = family * kField; code < family * kField + kOverlaps; ++code) {
      while (row + 1 < end && std::abs(codes[row + 1] - code) < std::abs(codes[row] - code)) ++row;
      nearest_.push_back(static_cast<Index>(row));
    }
  }
  size_t size = 2;
  while (size < 4 * families.size()) size *= 2;
  slots_.resize(size);
  for (const Slot family : families) slots_[slot_of(family.family)] = family;
}

size_t OrderTypeEmbeddings::slot_of(int64_t family) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = (static_cast<uint64_t>(family) * 0x9e3779b97f4a7c15 >> 32) & mask;
  while (slots_[slot].family != family && slots_[slot].family >= 0) slot = (slot + 1) & mask;
  return slot;
}

Vector<float> OrderTypeEmbeddings::similarities(const MatchTable& matches,
                                                const Embedding& user_embedding) const {
  // In stages, so that each one's reads of memory overlap.
  Vector<Index> rows(matches.size());
  const auto prices = matches.column(&Match::price_minor),
             overlaps = matches.column(&Match::overlap);
  const auto approaches_m = matches.column(&Match::approach_m);
  const auto onward_m = matches.column(&Match::onward_m);
  for (size_t i = 0; i < matches.size(); ++i) {
    const int64_t code =
        order_type_code(prices[i], approaches_m[i], onward_m[i], overlaps[i], price_step_minor_);
    const Slot slot = slots_[slot_of(code / kField)];
    rows[i] = slot.family < 0 ? kNone : slot.first + code % kField;
  }
  for (Index& row : rows)
    if (row != kNone) __builtin_prefetch(&embeddings_[row = nearest_[row]]);
  Vector<float> scores(matches.size(), -INFINITY);
  for (size_t i = 0; i < matches.size(); ++i) {
    if (rows[i] == kNone) continue;
    // In four lanes, since a compiler may not reorder a sum of floats by itself.
    float lanes[4] = {};
    for (size_t k = 0; k < kSize; k += 4)
      for (size_t lane = 0; lane < 4; ++lane)
        lanes[lane] += embeddings_[rows[i]][k + lane] * user_embedding[k + lane];
    scores[i] = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
  }
  return scores;
}

}  // namespace shunlu
