#pragma once

#include "book/match_stops.h"
#include "ranking/feature_matrix.h"
#include "ranking/rerank.h"

namespace shunlu {

// One row of the final list.
struct Ranked {
  Match match;
  int64_t start_cell, end_cell;
  RerankedItem reranked;
  uint32_t channels;
  StopPlace stops[2];  // by end
};

struct RankedList {
  Vector<std::string_view> ids;
  Vector<Ranked> rows;
  Vector<float> features;  // row by row
};

// Collects what the response and the logs need of each item. `features` are the shortlist's.
inline RankedList ranked_list(const Shortlist& shortlist, const Vector<RerankedItem>& best_first,
                              Span<float> features) {
  const size_t width = feature_count(shortlist);
  if (features.size() != shortlist.size() * width)
    throw std::invalid_argument("one row of features is needed for each place on the shortlist");
  for (const RerankedItem each : best_first) {
    const Order* const order = shortlist.match(each.place).order;
    __builtin_prefetch(&order->seats);
    prefetch_whole(&order->doors);
    __builtin_prefetch(&order->start);
  }
  RankedList list;
  list.ids.reserve(best_first.size());
  list.rows.reserve(best_first.size());
  list.features.reserve(best_first.size() * width);
  for (const RerankedItem each : best_first) {
    const Listing& item = shortlist.item(each.place);
    const float* const row = features.data() + each.place * width;
    list.ids.push_back(item.id);
    const Match& match = shortlist.match(each.place);
    list.rows.push_back({match,
                         item.start_cell,
                         item.end_cell,
                         each,
                         shortlist.channels[each.place],
                         {place_of(match, kPickup), place_of(match, kDropoff)}});
    list.features.insert(list.features.end(), row, row + width);
  }
  return list;
}

}  // namespace shunlu
