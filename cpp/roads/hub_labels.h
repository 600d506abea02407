// Point-to-point costs for work that asks about the same places many times.
#pragma once

#include <atomic>
#include <cstdlib>
#include <memory>
#include <memory_resource>
#include <mutex>

#include "roads/live_cost.h"

namespace shunlu {

// A vertex's *label* is its upward search, which is kept from its first use on. A query then only
// adds two labels up where they meet. Any thread may ask.
class HubLabels {
 public:
  // Once the labels take `max_bytes`, other vertices are searched each time.
  HubLabels(const Map& map, size_t max_bytes);

  // Equals `live_route_cost`.
  LiveCost cost(const EdgePosition& from, const EdgePosition& to) {
    const Cost found = plain_cost(from, to);
    if (!tagged_) return found;
    return LiveCost::of_tagged(found, tagged_->plain_cost(tagged(map_, from), tagged(map_, to)));
  }

 private:
  // For each cell from the root down to the vertex's own: a lower bound on the costs of all higher
  // cells, and then the costs of that cell's vertices.
  using Label = const Cost*;
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  Cost plain_cost(const EdgePosition& from, const EdgePosition& to);
  Cost meet(Label forward, Index from_cell, Label backward, Index to_cell) const;
  // Null if there is no room for it.
  Label label(Index vertex, Side side) {
    const Label known = labels_[2 * size_t{vertex} + side].load(std::memory_order_acquire);
    return known ? known : make_label(vertex, side);
  }
  Label make_label(Index vertex, Side side);

  const Map& map_;
  std::unique_ptr<HubLabels> tagged_;
  Vector<Index> starts_;                                // by cell: where it lies in a label
  std::unique_ptr<std::atomic<Label>[], Free> labels_;  // by 2 * vertex + side
  std::mutex allocating_;
  std::pmr::monotonic_buffer_resource memory_;
  std::atomic<int64_t> room_bytes_;
};

}  // namespace shunlu
