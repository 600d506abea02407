// Multi-channel recall: picks from all feasible matches the few that the fine ranker scores.
#pragma once

#include "book/feasible_matches.h"
#include "ranking/coarse.h"
#include "ranking/order_types.h"

namespace shunlu {

// Each channel's best have a place on the shortlist. The coarse ranker fills the places left.
inline constexpr std::array kChannelNames{
    "most_on_the_way", "nearest", "best_paid", "closest_in_time", "grid", "graph", "coarse"};
using Quotas = std::array<size_t, kChannelNames.size() - 1>;

// A feature that callers supply, and what the model's training set says of it.
struct FeatureCheck {
  size_t column;
  bool is_expected;  // to have a value
  float low, high;
};

// What all the requests of one scene and distance band share.
struct ShortlistConfig {
  size_t size;
  Quotas quotas;
  const CoarseRanker* coarse;
  const OrderTypeEmbeddings* order_types;  // null if no graph is promoted
  ItemFeaturesPtr item_features;
  Vector<FeatureCheck> checks;
};

// What ranking knows of the driver or rider who searches.
struct Requester {
  // Every column after the measures, in the order that matching/ranking/features.py sets. The
  // values are the same for all matches, and NaN in the columns that are filled in by item.
  Vector<float> shared_features;
  double time_s;  // as of which the items' owners' profiles are read
  // For the grid channel: cells, each with the share of drivers from here who end there.
  Vector<std::pair<Index, float>> destination_shares;
  std::optional<OrderTypeEmbeddings::Embedding> user_embedding;  // for the graph channel
};

// Gives the chosen positions in `matches`, and for each the channels that chose it, as bits.
std::pair<Vector<Index>, Vector<uint8_t>> run_channels(const MatchTable& matches,
                                                       const ShortlistConfig& config, size_t limit,
                                                       const Requester& requester);

}  // namespace shunlu
