// A book as a search sees it: items by time slot and cell, which no later write changes.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "arrays.h"
#include "book/deadline.h"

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

struct Period {
  double from_s, until_s;
};

inline constexpr auto kAnyCell = [](Index) { return true; };

// Each item has a small `Row`, which is `Timed`, and which a search reads in sequence; it reads the
// item's `Entry` only where the row passes.
template <class Row, class Entry>
struct Snapshot {
  struct Bucket {
    Vector<Row> rows;
    Vector<Entry> entries;
  };
  struct BucketRef {
    Index cell;
    uint32_t size;  // here, so that counting reads no bucket
    std::shared_ptr<Bucket> bucket;
  };
  // The items whose times start in one stretch of time.
  struct Slot {
    uint32_t start_s, latest_s;
    Vector<BucketRef> buckets;  // by cell; all of a cell's but the last are full

    bool may_meet(Period period) const {
      return start_s <= period.until_s && latest_s >= second_before(period.from_s);
    }
  };

  using Candidates = Vector<const Entry*>;

  struct Dropped {
    size_t by_cell = 0, by_row = 0;
  };

  Vector<std::shared_ptr<const Slot>> slots;
  std::shared_ptr<const void> pin;  // keeps alive what the entries point to
  size_t id_count;

  // Counts the rows of the buckets that may hold a row whose times meet the period.
  template <class CellTest>
  size_t count_rows(Period period, CellTest&& wants_cell) const {
    size_t count = 0;
    for_each_ref(period, [&](const BucketRef& ref) { count += wants_cell(ref.cell) * ref.size; });
    return count;
  }

  // Calls `on(bucket)` for each of the same buckets. It gives how many rows the other cells have.
  template <class CellTest, class Visitor>
  size_t for_each_bucket(Period period, CellTest&& wants_cell, Visitor&& on) const {
    size_t unwanted = 0;
    Vector<const Bucket*> wanted;
    for_each_ref(period, [&](const BucketRef& ref) {
      if (wants_cell(ref.cell)) {
        __builtin_prefetch(wanted.emplace_back(ref.bucket.get()));
      } else {
        unwanted += ref.size;
      }
    });
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (i % 16 == 0) check_deadline();
      if (i + 1 < wanted.size()) prefetch_start(wanted[i + 1]->rows);
      on(*wanted[i]);
    }
    return unwanted;
  }

  // Collects the items whose cell is wanted, and for which `passes(row, is_in_time)`. That is left
  // to test the time, since a cheap test is quicker without a branch and an expensive one with it.
  template <class CellTest, class RowTest>
  Dropped gather(Period period, CellTest&& wants_cell, RowTest passes,
                 Candidates& candidates) const {
    Dropped dropped;
    candidates.clear();
    const uint32_t from = second_before(period.from_s), until = second_after(period.until_s);
    dropped.by_cell = for_each_bucket(period, wants_cell, [&](const Bucket& bucket) {
      const size_t before = candidates.size();
      candidates.resize(before + bucket.rows.size());
      auto* kept = candidates.data() + before;
      const auto* entry = bucket.entries.data();
      size_t in_time = 0;
      for (const Row& row : bucket.rows) {
        prefetch_ahead(&row);
        const bool is_in_time = row.meets(from, until);
        const bool is_kept = passes(row, is_in_time);
        in_time += is_in_time;
        *kept = entry++;
        kept += is_kept;
      }
      candidates.resize(kept - candidates.data());
      dropped.by_row += in_time - (candidates.size() - before);
    });
    return dropped;
  }

 private:
  template <class Visitor>
  void for_each_ref(Period period, Visitor&& on) const {
    for (const auto& slot : slots)
      if (slot->may_meet(period))
        for (const BucketRef& ref : slot->buckets) on(ref);
  }
};

// Calls `on(entry)` for each candidate, with the next few already on their way from memory.
template <class Entry, class Visitor>
void for_each_entry(const Vector<const Entry*>& candidates, Visitor&& on) {
  constexpr size_t kAhead = 12;
  for (size_t i = 0; i < candidates.size(); ++i) {
    check_deadline_at_step(i);
    if (i + 2 * kAhead < candidates.size()) prefetch_whole(candidates[i + 2 * kAhead]);
    if constexpr (std::is_pointer_v<Entry>)
      if (i + kAhead < candidates.size()) prefetch_whole(*candidates[i + kAhead]);
    on(*candidates[i]);
  }
}

}  // namespace shunlu
