#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "book/retired.h"

namespace shunlu {

// Whole seconds keep a row small. Rounding outwards, and clamping, never loses an item.
inline uint32_t second_before(double time_s) { return std::clamp<double>(time_s, 0, UINT32_MAX); }
inline uint32_t second_after(double time_s) { return second_before(std::ceil(time_s)); }

struct Timed {
  uint32_t earliest_s, latest_s;

  bool meets(uint32_t from_s, uint32_t until_s) const {
    return (latest_s >= from_s) & (earliest_s <= until_s);
  }
};

// Items by time slot and cell. Each has a small `Row`, which is `Timed`, and which a search reads
// in sequence; it reads the item's `Entry` only where the row passes.
template <class Row, class Entry>
class Shelves {
 public:
  struct Shelf {
    Index cell;
    Vector<Row> rows;
    Vector<Entry> entries;
  };

  // `item` owns what the entry points to.
  void add(std::shared_ptr<const void> item, const Row& row, const Entry& entry, Index cell) {
    const auto slot_id = static_cast<int64_t>(row.earliest_s / kSlotS);
    Slot& slot = slots_[slot_id];
    slot.latest_s = std::max(slot.latest_s, row.latest_s);
    auto found = shelf_of(slot, cell);
    if (found == slot.shelves.end() || found->cell != cell)
      found = slot.shelves.insert(found, {cell, {}, {}});
    Shelf& shelf = *found;
    id_count_ += !contains(id_of(entry));
    positions_.emplace(id_of(entry), Position{slot_id, cell, shelf.rows.size(), std::move(item)});
    shelf.rows.push_back(row);
    shelf.entries.push_back(entry);
  }

  // All the items of that id.
  void remove(const std::string& id) {
    for (auto held = positions_.find(id); held != positions_.end(); held = positions_.find(id))
      erase(held);
  }

  void expire(double now_s) {
    Vector<typename Positions::iterator> expired;
    for (auto slot = slots_.begin(); slot != slots_.end() && slot->first * kSlotS < now_s; ++slot)
      for (const Shelf& shelf : slot->second.shelves)
        for (size_t i = 0; i < shelf.rows.size(); ++i)
          if (shelf.rows[i].latest_s < now_s)
            expired.push_back(find(id_of(shelf.entries[i]), slot->first, shelf.cell, i));
    for (const auto held : expired) erase(held);
  }

  // Calls `on(shelf)` for every shelf that may hold a row whose times meet the range.
  template <class Visitor>
  void for_each_shelf(double from_s, double until_s, Visitor&& on) const {
    for (const auto& [slot_id, slot] : slots_) {
      if (slot_id * kSlotS > until_s) break;
      if (slot.latest_s < second_before(from_s)) continue;
      for (const Shelf& shelf : slot.shelves) on(shelf);
    }
  }

  std::shared_ptr<const void> pin() const { return retired_.pin(); }
  size_t id_count() const { return id_count_; }
  bool contains(const std::string& id) const { return positions_.count(id) > 0; }

 private:
  static constexpr double kSlotS = 600;

  struct Slot {
    uint32_t latest_s = 0;
    Vector<Shelf> shelves;  // by cell
  };
  struct Position {
    int64_t slot_id;
    Index cell;
    size_t index;
    std::shared_ptr<const void> item;
  };
  using Positions = std::unordered_multimap<std::string, Position>;

  static auto shelf_of(Slot& slot, Index cell) {
    return std::partition_point(slot.shelves.begin(), slot.shelves.end(),
                                [&](const Shelf& shelf) { return shelf.cell < cell; });
  }

  typename Positions::iterator find(const std::string& id, int64_t slot_id, Index cell,
                                    size_t index) {
    auto held = positions_.equal_range(id).first;
    while (std::tie(held->second.slot_id, held->second.cell, held->second.index) !=
           std::tie(slot_id, cell, index))
      ++held;
    return held;
  }

  // The shelf's last item fills the gap.
  void erase(typename Positions::iterator held) {
    auto [slot_id, cell, index, item] = held->second;
    Slot& slot = slots_[slot_id];
    const auto found = shelf_of(slot, cell);
    Shelf& shelf = *found;
    find(id_of(shelf.entries.back()), slot_id, cell, shelf.rows.size() - 1)->second.index = index;
    id_count_ -= positions_.count(held->first) == 1;
    shelf.rows[index] = shelf.rows.back();
    shelf.entries[index] = shelf.entries.back();
    shelf.rows.pop_back();
    shelf.entries.pop_back();
    positions_.erase(held);
    retired_.add(std::move(item));
    if (shelf.rows.empty()) slot.shelves.erase(found);
    if (slot.shelves.empty()) slots_.erase(slot_id);
  }

  std::map<int64_t, Slot> slots_;
  Positions positions_;
  size_t id_count_ = 0;
  Retired retired_;
};

}  // namespace shunlu
