// From all that fits to the few that a model scores.
#pragma once

#include "book/fits.h"
#include "ranking/coarse.h"
#include "ranking/kinds.h"

namespace shunlu {

// Each channel's best have a place on the shortlist. The coarse ranker fills the places left.
inline constexpr std::array kChannelNames{
    "most_on_the_way", "nearest", "best_paid", "closest_in_time", "grid", "graph", "coarse"};
using Quotas = std::array<size_t, kChannelNames.size() - 1>;

struct Recall {
  Quotas quotas;
  size_t size;
  const Coarse& coarse;
  const Vector<float>& asker;
  Vector<std::pair<Index, float>> usual_ends;  // cells, each with its share of the drivers here
  const Kinds* kinds;
  Kinds::Embedding taste;
};

struct Shortlist {
  Vector<Index> positions;   // in the fits
  Vector<uint8_t> channels;  // bits, by kChannelNames
};

Shortlist make_shortlist(const Fits& fits, const Recall& recall);

}  // namespace shunlu
