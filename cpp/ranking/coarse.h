#pragma once

#include "book/match_table.h"
#include "ranking/item_features.h"

namespace shunlu {

// A network of one small hidden layer, cheap enough to score every feasible match. Its inputs are a
// match's measures, the listed item's own features, and what is known of the requester, which is
// the same for every match.
class CoarseRanker {
 public:
  static constexpr size_t kUnits = 16, kCuts = 15;
  using Layer = std::array<float, kUnits>;

  // What one feature that is no measure adds to the hidden layer: a row of its table, and for a
  // number a multiple of `slope` too. A category's code is its row, and so is a number's bin, which
  // lets the network follow the steps of trees. The last row is for a missing value.
  struct Term {
    size_t column;
    bool is_category;
    std::array<float, kCuts> cuts;  // ascending, and then infinite
    float low, high;                // a number is clipped to these
    Layer slope;
    Vector<Layer> table;
  };

  // `weights` and `imputed`, which stands in for NaN, are those of the measures. A requester's term
  // has a column of the shared features, and an item's has one that `item_features` writes.
  CoarseRanker(Span<Layer> weights, Span<float> imputed, Layer bias, Layer output,
               Vector<Term> requester_terms, Vector<Term> item_terms,
               ItemFeaturesPtr item_features);

  Vector<float> scores(const MatchTable& matches, const Vector<float>& shared_features,
                       double time_s) const;

 private:
  Vector<Layer> weights_;
  Vector<float> imputed_;
  Layer bias_, output_;
  Vector<Term> requester_terms_, item_terms_;
  ItemFeaturesPtr item_features_;
  Vector<uint8_t> inputs_;
  size_t unit_count_ = 0;
};

}  // namespace shunlu
