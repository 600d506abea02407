// From all that fits to the few that a model scores.
#pragma once

#include "book/feasible_matches.h"
#include "ranking/coarse.h"
#include "ranking/order_types.h"

namespace shunlu {

// Each channel's best have a place on the shortlist. The coarse ranker fills the places left.
inline constexpr std::array kChannelNames{
    "most_on_the_way", "nearest", "best_paid", "closest_in_time", "grid", "graph", "coarse"};
using Quotas = std::array<size_t, kChannelNames.size() - 1>;

struct Recall {
  Quotas quotas;
  size_t size;
  const CoarseRanker& coarse;
  const Vector<float>& requester;
  Vector<std::pair<Index, float>>
      destination_shares;  // cells, each with its share of the drivers here
  const OrderTypeEmbeddings* order_types;
  OrderTypeEmbeddings::Embedding user_embedding;
};

struct Shortlist {
  Vector<Index> positions;   // in the fits
  Vector<uint8_t> channels;  // bits, by kChannelNames
};

Shortlist make_shortlist(const FeasibleMatches& matches, const Recall& recall);

}  // namespace shunlu
