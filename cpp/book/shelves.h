#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "arrays.h"

namespace shunlu {

// Items by time slot and cell. Each has a small `Row`, with `earliest_s` and `latest_s`, which a
// search reads in sequence; it follows the pointer to an item only where the row passes.
template <class Item, class Row>
class Shelves {
 public:
  struct Shelf {
    Vector<Row> rows;
    Vector<std::shared_ptr<Item>> items;
  };

  void add(std::shared_ptr<Item> item, const Row& row, Index cell) {
    const auto slot_id = static_cast<int64_t>(row.earliest_s / kSlotS);
    Slot& slot = slots_[slot_id];
    slot.latest_s = std::max<double>(slot.latest_s, row.latest_s);
    Shelf& shelf = slot.shelves[cell];
    id_count_ += !contains(item->id);
    positions_.emplace(item->id, Position{slot_id, cell, shelf.rows.size()});
    shelf.rows.push_back(row);
    shelf.items.push_back(std::move(item));
  }

  // All the items of that id.
  void remove(const std::string& id) {
    for (auto entry = positions_.find(id); entry != positions_.end(); entry = positions_.find(id))
      erase(entry);
  }

  void expire(double now_s) {
    Vector<typename Positions::iterator> expired;
    for (auto slot = slots_.begin(); slot != slots_.end() && slot->first * kSlotS < now_s; ++slot)
      for (const auto& [cell, shelf] : slot->second.shelves)
        for (size_t i = 0; i < shelf.rows.size(); ++i)
          if (shelf.rows[i].latest_s < now_s)
            expired.push_back(find(shelf.items[i]->id, {slot->first, cell, i}));
    for (const auto entry : expired) erase(entry);
  }

  // Calls `on(cell, shelf)` for every shelf that may hold a row whose times meet the range.
  template <class Visitor>
  void for_each_shelf(double from_s, double until_s, Visitor&& on) const {
    for (const auto& [slot_id, slot] : slots_) {
      if (slot_id * kSlotS > until_s) break;
      if (slot.latest_s < from_s) continue;
      for (const auto& [cell, shelf] : slot.shelves) on(cell, shelf);
    }
  }

  size_t size() const { return positions_.size(); }
  size_t id_count() const { return id_count_; }
  bool contains(const std::string& id) const { return positions_.count(id) > 0; }

 private:
  static constexpr double kSlotS = 600;

  struct Slot {
    double latest_s = 0;
    std::map<Index, Shelf> shelves;
  };
  struct Position {
    int64_t slot_id;
    Index cell;
    size_t index;
  };
  using Positions = std::unordered_multimap<std::string, Position>;

  typename Positions::iterator find(const std::string& id, Position at) {
    auto entry = positions_.equal_range(id).first;
    while (std::tie(entry->second.slot_id, entry->second.cell, entry->second.index) !=
           std::tie(at.slot_id, at.cell, at.index))
      ++entry;
    return entry;
  }

  // The shelf's last item fills the gap.
  void erase(typename Positions::iterator entry) {
    const auto [slot_id, cell, index] = entry->second;
    auto& shelves = slots_[slot_id].shelves;
    Shelf& shelf = shelves[cell];
    find(shelf.items.back()->id, {slot_id, cell, shelf.rows.size() - 1})->second.index = index;
    id_count_ -= positions_.count(entry->first) == 1;
    shelf.rows[index] = shelf.rows.back();
    shelf.items[index] = shelf.items.back();
    shelf.rows.pop_back();
    shelf.items.pop_back();
    positions_.erase(entry);
    if (shelf.rows.empty()) shelves.erase(cell);
    if (shelves.empty()) slots_.erase(slot_id);
  }

  std::map<int64_t, Slot> slots_;
  Positions positions_;
  size_t id_count_ = 0;
};

}  // namespace shunlu
