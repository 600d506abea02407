#pragma once

#include <mutex>
#include <shared_mutex>

#include "book/shelves.h"

namespace shunlu {

// What the two books share. Any thread may write while others search.
template <class Item, class Row>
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
  struct Candidate {
    const Row* row;
    const std::shared_ptr<Item>* item;
  };

  // Calls `on(item)` for each candidate, with the next few already on their way from memory.
  template <class Visitor>
  static void for_each_item(const Vector<Candidate>& candidates, Visitor&& on) {
    constexpr size_t kAhead = 6;
    for (size_t i = 0; i < candidates.size(); ++i) {
      if (i + 2 * kAhead < candidates.size()) __builtin_prefetch(candidates[i + 2 * kAhead].item);
      if (i + kAhead < candidates.size()) {
        const auto* bytes = reinterpret_cast<const char*>(candidates[i + kAhead].item->get());
        for (size_t at = 0; at < sizeof(Item); at += 64) __builtin_prefetch(bytes + at);
      }
      on(*candidates[i].item);
    }
  }

  // Without a branch, which would often be guessed wrong. Returns how many were dropped.
  template <class Predicate>
  static size_t keep_if(Vector<Candidate>& candidates, Predicate&& keeps) {
    size_t kept = 0;
    for (const Candidate candidate : candidates) {
      candidates[kept] = candidate;
      kept += keeps(candidate);
    }
    const size_t dropped = candidates.size() - kept;
    candidates.resize(kept);
    return dropped;
  }

  // The rows whose times meet the range, on the shelves of the wanted cells.
  template <class Predicate>
  size_t gather(double from_s, double until_s, Predicate&& wants_cell,
                Vector<Candidate>& candidates) const {
    size_t unwanted = 0;
    candidates.clear();
    shelves_.for_each_shelf(from_s, until_s, [&](Index cell, const auto& shelf) {
      if (!wants_cell(cell)) {
        unwanted += shelf.rows.size();
        return;
      }
      size_t kept = candidates.size();
      candidates.resize(kept + shelf.rows.size());
      for (size_t i = 0; i < shelf.rows.size(); ++i) {
        const Row& row = shelf.rows[i];
        candidates[kept] = {&row, &shelf.items[i]};
        kept += (row.latest_s >= from_s) & (row.earliest_s <= until_s);
      }
      candidates.resize(kept);
    });
    return unwanted;
  }

  mutable std::shared_mutex mutex_;
  Shelves<Item, Row> shelves_;
};

}  // namespace shunlu
