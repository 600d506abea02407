// Turns the shortlist's scores into the final list, and demotes near-duplicates for diversity.
// A demoted score loses 1 - `keep` of its size.
#pragma once

#include "ranking/shortlist.h"

namespace shunlu {

struct Demotion {
  Span<bool> applies;  // by place on the shortlist
  float keep;
};

// Two items are alike if their starts, their ends and their pickup times are all this close.
struct SimilarityRule {
  double distance_m, time_s;
  float keep;  // for all but the best of them
};

struct RerankedItem {
  Index place;  // on the shortlist
  float score;
  uint32_t demotions;  // bits: the first for being alike, and then by `demotions`
};

// Returns the items best first, with ties broken by id.
Vector<RerankedItem> rerank(const Shortlist& shortlist, Span<float> scores,
                            const Vector<Demotion>& demotions, SimilarityRule alike, size_t limit);

}  // namespace shunlu
