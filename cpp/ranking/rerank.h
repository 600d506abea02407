// Turns the shortlist's scores into the final list, and demotes near-duplicates for diversity.
// A demoted score loses 1 - `keep` of its size.
#pragma once

#include "ranking/shortlist.h"

namespace shunlu {

struct Demotion {
  Span<bool> applies;  // by place on the shortlist
  float keep;
};

// It applies to the items that so many have seen lately.
struct ExposureRule {
  size_t viewers_column;
  float min_viewers, keep;
};

// Two items are alike if their starts, their ends and their pickup times are all this close.
struct SimilarityRule {
  double distance_m, time_s;
  float keep;  // for all but the best of them
};

struct RerankedItem {
  Index place;  // on the shortlist
  float score;
  uint32_t demotions;  // bits: for being alike, for being overexposed, and then by `demotions`
};

// Returns the items best first, with ties broken by id. A sorted shortlist keeps its order.
// `features` has a row, and `scores` a value, for each place on the shortlist.
Vector<RerankedItem> rerank(const Shortlist& shortlist, const float* features, const float* scores,
                            const Vector<Demotion>& demotions, ExposureRule overexposed,
                            SimilarityRule alike);

}  // namespace shunlu
