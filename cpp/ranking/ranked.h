#pragma once

#include "book/match_stops.h"
#include "ranking/rerank.h"

namespace shunlu {

// One row of the final list.
struct Ranked {
  Match match;
  int64_t start_cell, end_cell;
  uint64_t owner_key;
  RerankedItem reranked;
  uint32_t channels;
  StopPlace stops[2];  // by end
};

// Writes what the response and the logs need of each item. `features` are the shortlist's.
inline void write_ranked(const Shortlist& shortlist, const Vector<RerankedItem>& best_first,
                         const float* features, Ranked* rows, float* listed_features) {
  for (const RerankedItem each : best_first) {
    const Order* const order = shortlist.matches[each.place].order;
    __builtin_prefetch(&order->seats);
    prefetch_whole(&order->doors);
    __builtin_prefetch(&order->start);
  }
  const size_t width = shortlist.feature_count();
  for (const RerankedItem each : best_first) {
    const Listing& item = *shortlist.items[each.place];
    const Match& match = shortlist.matches[each.place];
    *rows++ = {match,
               item.start_cell,
               item.end_cell,
               item.owner_key,
               each,
               shortlist.channels[each.place],
               {place_of(match, kPickup), place_of(match, kDropoff)}};
    listed_features = std::copy_n(features + each.place * width, width, listed_features);
  }
}

}  // namespace shunlu
