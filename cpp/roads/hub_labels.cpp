#include "roads/hub_labels.h"

#include "roads/route.h"
#include "roads/upward_search.h"
#include "vectorized.h"

namespace shunlu {

HubLabels::HubLabels(const Map& map, size_t max_bytes)
    : map_(map),
      starts_(map.cells.size()),
      // From calloc, so that only the pages that are used of a country's table take memory.
      labels_(static_cast<std::atomic<Label>*>(
          std::calloc(2 * map.locations.size(), sizeof(std::atomic<Label>)))),
      room_bytes_(map.tagged ? max_bytes / 2 : max_bytes) {
  if (!labels_) throw std::bad_alloc();
  if (map.tagged) tagged_ = std::make_unique<HubLabels>(*map.tagged, max_bytes / 2);
  for (Index cell = 0; cell < map.cells.size(); ++cell)
    if (const Index parent = map.cells[cell].parent; parent != kNone)
      starts_[cell] = starts_[parent] + 1 + map.cells[parent].own_count;
}

HubLabels::Label HubLabels::make_label(Index vertex, Side side) {
  if (room_bytes_ <= 0) return nullptr;
  const Index own = map_.locations[vertex].cell;
  const size_t bytes = (starts_[own] + 1 + map_.cells[own].own_count) * sizeof(Cost);
  room_bytes_ -= bytes;
  Cost* const made = [&] {
    const std::lock_guard alone(allocating_);
    return static_cast<Cost*>(memory_.allocate(bytes, alignof(Cost)));
  }();

  thread_local UpwardSearch search;
  search.start(map_, side, own);
  search.add_source(vertex, Cost());
  for (Index cell; (cell = search.cell()) != kNone;) {
    made[starts_[cell]] = search.climb();
    std::copy_n(search.settled(), map_.cells[cell].own_count, made + starts_[cell] + 1);
  }
  labels_[2 * size_t{vertex} + side].store(made, std::memory_order_release);
  return made;
}

SHUNLU_VECTORIZED Cost HubLabels::meet(Label forward, Index cell, Label backward,
                                       Index to_cell) const {
  while (cell != kNone && !map_.contains(cell, to_cell)) cell = map_.cells[cell].parent;
  Cost best = Cost::unreachable();
  for (; cell != kNone; cell = map_.cells[cell].parent) {
    const Cost *there = forward + starts_[cell], *onward = backward + starts_[cell];
    best = least(best, least_sum(there + 1, onward + 1, map_.cells[cell].own_count));
    if (best <= *there + *onward) break;
  }
  return best;
}

Cost HubLabels::plain_cost(const EdgePosition& from, const EdgePosition& to) {
  if (are_neighbours(map_, from, to)) return route_cost(map_, from, to);
  Cost best = Cost::unreachable();
  bool has_labels = true;
  for_each_end(map_, from, kOut, [&](Index first, Cost behind) {
    for_each_end(map_, to, kIn, [&](Index last, Cost ahead) {
      const Index from_cell = map_.locations[first].cell, to_cell = map_.locations[last].cell;
      if (from_cell == kNone || to_cell == kNone) return;
      const Label forward = label(first, kOut), backward = label(last, kIn);
      if ((has_labels &= forward && backward))
        best = least(best, meet(forward, from_cell, backward, to_cell) + behind + ahead);
    });
  });
  return has_labels ? best : route_cost(map_, from, to);
}

}  // namespace shunlu
