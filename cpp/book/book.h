#pragma once

#include <mutex>
#include <shared_mutex>

#include "book/shelves.h"

namespace shunlu {

// What the two books share. Any thread may write while others search.
template <class Row, class Entry>
class Book {
 public:
  void remove(const std::string& id) {
    const std::unique_lock lock(mutex_);
    shelves_.remove(id);
  }

  void expire(double now_s) {
    const std::unique_lock lock(mutex_);
    shelves_.expire(now_s);
  }

  size_t size() const {
    const std::shared_lock lock(mutex_);
    return shelves_.id_count();
  }

  bool contains(const std::string& id) const {
    const std::shared_lock lock(mutex_);
    return shelves_.contains(id);
  }

 protected:
  using Candidates = Vector<const Entry*>;

  struct Dropped {
    size_t by_cell = 0, by_row = 0;
  };

  // The items whose cell is wanted, and for which `passes(row, is_in_time)`. That is left to test
  // the time, since a cheap test is quicker without a branch and a dear one with it.
  template <class CellTest, class RowTest>
  Dropped gather(double from_s, double until_s, CellTest&& wants_cell, RowTest passes,
                 Candidates& candidates) const {
    Dropped dropped;
    candidates.clear();
    const uint32_t from = second_before(from_s), until = second_after(until_s);
    Vector<const typename Shelves<Row, Entry>::Shelf*> wanted;
    shelves_.for_each_shelf(from_s, until_s, [&](const auto& shelf) {
      if (wants_cell(shelf.cell)) {
        wanted.push_back(&shelf);
      } else {
        dropped.by_cell += shelf.rows.size();
      }
    });
    for (size_t i = 0; i < wanted.size(); ++i) {
      const auto& shelf = *wanted[i];
      if (i + 1 < wanted.size()) prefetch_start(wanted[i + 1]->rows);
      const size_t before = candidates.size();
      candidates.resize(before + shelf.rows.size());
      auto* kept = candidates.data() + before;
      const auto* entry = shelf.entries.data();
      size_t in_time = 0;
      for (const Row& row : shelf.rows) {
        prefetch_ahead(&row);
        const bool is_in_time = row.meets(from, until);
        const bool is_kept = passes(row, is_in_time);
        in_time += is_in_time;
        *kept = entry++;
        kept += is_kept;
      }
      candidates.resize(kept - candidates.data());
      dropped.by_row += in_time - (candidates.size() - before);
    }
    return dropped;
  }

  // Calls `on(entry)` for each candidate, with the next few already on their way from memory.
  template <class Visitor>
  static void for_each_entry(const Candidates& candidates, Visitor&& on) {
    constexpr size_t kAhead = 12;
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (i + 2 * kAhead < candidates.size()) prefetch_whole(candidates[i + 2 * kAhead]);
      if constexpr (std::is_pointer_v<Entry>)
        if (i + kAhead < candidates.size()) prefetch_whole(*candidates[i + kAhead]);
      on(*candidates[i]);
    }
  }

  mutable std::shared_mutex mutex_;
  Shelves<Row, Entry> shelves_;
};

}  // namespace shunlu
