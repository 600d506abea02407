// A book as a search sees it: items by time slot and area, which no later write changes.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "arrays.h"
#include "book/deadline.h"

namespace shunlu {

// Whole seconds keep a row small. Rounding outwards, and clamping, never loses an item.
inline uint32_t second_before(double time_s) { return std::clamp<double>(time_s, 0, UINT32_MAX); }
inline uint32_t second_after(double time_s) { return second_before(std::ceil(time_s)); }

// By default it is empty.
struct Period {
  double from_s = INFINITY, until_s = -INFINITY;

  bool meets(Period other) const { return from_s <= other.until_s && other.from_s <= until_s; }
  bool contains(Period other) const { return from_s <= other.from_s && other.until_s <= until_s; }
  Period joined(Period other) const {
    return {std::min(from_s, other.from_s), std::max(until_s, other.until_s)};
  }
};

struct Timed {
  struct Detail {};

  uint32_t earliest_s, latest_s;

  Period period() const { return {1.0 * earliest_s, 1.0 * latest_s}; }
  Timed shared_with(Timed other) const {
    return {std::max(earliest_s, other.earliest_s), std::min(latest_s, other.latest_s)};
  }
  bool meets(uint32_t from_s, uint32_t until_s) const {
    return (latest_s >= from_s) & (earliest_s <= until_s);
  }
};

// Ascending ranges of the keys under which a book files its items, each without its end.
using KeyRanges = Vector<std::pair<Index, Index>>;
inline const KeyRanges kAllKeys{{0, kNone}};

inline void add_key(KeyRanges& ranges, Index key) {
  if (ranges.empty() || ranges.back().second != key) ranges.emplace_back(key, key);
  ++ranges.back().second;
}

inline constexpr auto kAnyRow = [](const auto&) { return true; };

// Each item has a small `Row`, which is `Timed`, and which a search reads in sequence; it reads the
// item's `Entry` only where the row passes.
// All the items of a key may also have a `Row::Detail`, which stands between the two.
template <class Row, class Entry>
struct Snapshot {
  using Detail = typename Row::Detail;

  // A copy then takes some 10 microseconds, and a search still reads long runs of rows.
  static constexpr size_t kBucketRows = 1024;
  static constexpr size_t kDetailsAhead = 6;

  struct Bucket {
    // No row starts later, or ends earlier. So a period that meets these meets every row.
    Timed shared_times{0, UINT32_MAX};
    Vector<Row> rows;
    Vector<Detail> details;
    Vector<Entry> entries;
  };
  struct BucketRef {
    Index key;      // of an area
    uint32_t size;  // here, so that counting reads no bucket
    std::shared_ptr<Bucket> bucket;
  };
  // The items whose times start in one stretch of time.
  struct Slot {
    uint32_t start_s, latest_s;
    size_t row_count;
    Vector<BucketRef> buckets;  // by key; all of a key's but the last are full

    bool may_meet(Period period) const {
      return start_s <= period.until_s && latest_s >= second_before(period.from_s);
    }
  };

  using Candidates = Vector<const Entry*>;

  struct Dropped {
    size_t by_key = 0, by_row = 0;
  };

  Vector<std::shared_ptr<const Slot>> slots;
  std::shared_ptr<const void> pin;  // keeps alive what the entries point to
  size_t id_count;

  // Counts the rows of the buckets that may hold a row whose times meet the period.
  size_t count_rows(Period period, const KeyRanges& keys) const {
    size_t count = 0;
    for_each_ref(period, keys, [&](const BucketRef& ref) { count += ref.size; });
    return count;
  }

  // Calls `on(bucket)` for each of the same buckets. It gives how many rows the other keys have.
  template <class Visitor>
  size_t for_each_bucket(Period period, const KeyRanges& keys, Visitor&& on) const {
    size_t unwanted = 0;
    for (const auto& slot : slots) unwanted += slot->may_meet(period) * slot->row_count;
    Vector<const Bucket*> wanted;
    for_each_ref(period, keys, [&](const BucketRef& ref) {
      __builtin_prefetch(wanted.emplace_back(ref.bucket.get()));
      unwanted -= ref.size;
    });
    for (size_t i = 0, unchecked = kBucketRows; i < wanted.size(); ++i) {
      if ((unchecked += wanted[i]->rows.size()) >= kBucketRows) check_deadline(), unchecked = 0;
      if (i + 1 < wanted.size()) prefetch_start(wanted[i + 1]->rows);
      on(*wanted[i]);
    }
    return unwanted;
  }

  // Collects the items of those keys that are in time and pass every test. The first must be quick,
  // since it takes every row, to spare a branch that would often be guessed wrong. Each of the
  // others is a loop of its own over the rows that are left, and may take a row's detail too.
  template <class QuickTest, class... Tests>
  Dropped gather(Period period, const KeyRanges& keys, Candidates& candidates,
                 const QuickTest& may_pass, Tests&&... passes) const {
    Dropped dropped;
    candidates.clear();
    const uint32_t from = second_before(period.from_s), until = second_after(period.until_s);
    dropped.by_key = for_each_bucket(period, keys, [&](const Bucket& bucket) {
      Position kept[kBucketRows];
      auto [in_time, count] = scan(bucket, from, until, may_pass, kept);
      ((count = keep(bucket, kept, count, passes)), ...);
      const size_t first = candidates.size();
      candidates.resize(first + count);
      for (size_t i = 0; i < count; ++i) candidates[first + i] = &bucket.entries[kept[i]];
      dropped.by_row += in_time - count;
    });
    return dropped;
  }

 private:
  // In a bucket. No test reads this type, so storing one makes the compiler read nothing again.
  enum Position : uint16_t {};

  // Keeps `position(i)` for each `i` below `size` that passes, and gives how many do. No store's
  // address depends on a test: where speculative store bypass is off, as on many virtual machines,
  // the next test's loads would wait for it.
  template <class Test, class PositionOf>
  [[gnu::always_inline]] static size_t select(size_t size, Position* kept, Test&& passes,
                                              PositionOf&& position) {
    size_t count = 0;
    for (size_t first = 0; first < size; first += 64) {
      uint64_t passed = 0, bit = 1;
      for (size_t i = first, end = std::min(first + 64, size); i < end; ++i, bit *= 2)
        passed |= bit & -uint64_t{passes(i)};
      for (; passed; passed &= passed - 1)
        kept[count++] = position(first + __builtin_ctzll(passed));
    }
    return count;
  }

  // Gives how many rows are in time, and how many of those it has kept.
  template <class QuickTest>
  [[gnu::noinline]] static std::pair<size_t, size_t> scan(const Bucket& bucket, uint32_t from,
                                                          uint32_t until, const QuickTest& may_pass,
                                                          Position* kept) {
    const Row* const rows = bucket.rows.data();
    size_t in_time = 0;
    const auto scan_all = [&](auto&& is_in_time) {
      const auto passes = [&](size_t i) -> bool {
        prefetch_ahead(&rows[i]);
        const bool counts = is_in_time(rows[i]);
        in_time += counts;
        return counts & may_pass(rows[i]);
      };
      return select(bucket.rows.size(), kept, passes, [](size_t i) { return Position(i); });
    };
    const size_t count = bucket.shared_times.meets(from, until)
                             ? scan_all(kAnyRow)
                             : scan_all([=](Timed row) { return row.meets(from, until); });
    return {in_time, count};
  }

  // Gives how many are left.
  template <class Test>
  [[gnu::noinline]] static size_t keep(const Bucket& bucket, Position* kept, size_t before,
                                       Test& test) {
    constexpr bool kReadsDetails = !std::is_invocable_v<Test, Row>;
    const Row* const rows = bucket.rows.data();
    for (size_t i = 0; kReadsDetails && i < std::min(before, kDetailsAhead); ++i)
      prefetch_whole(&bucket.details[kept[i]]);
    const auto passes = [&](size_t i) -> bool {
      if constexpr (kReadsDetails) {
        prefetch_whole(&bucket.details[kept[std::min(i + kDetailsAhead, before - 1)]]);
        return test(rows[kept[i]], bucket.details[kept[i]]);
      } else {
        return test(rows[kept[i]]);
      }
    };
    return select(before, kept, passes, [=](size_t i) { return kept[i]; });
  }

  template <class Visitor>
  void for_each_ref(Period period, const KeyRanges& keys, Visitor&& on) const {
    for (const auto& slot : slots) {
      if (!slot->may_meet(period)) continue;
      auto ref = slot->buckets.begin();
      const auto end = slot->buckets.end();
      for (const auto& range : keys) {
        const auto is_before = [&](const BucketRef& each) { return each.key < range.first; };
        // The next range is often only a bucket away.
        if (ref != end && is_before(*ref) && ++ref != end && is_before(*ref))
          ref = std::partition_point(ref, end, is_before);
        for (; ref != end && ref->key < range.second; ++ref) on(*ref);
      }
    }
  }
};

// Calls `on(entry)` for each candidate, with the next few already on their way from memory.
// `fetch(entry)` comes between the two, for what an entry points to.
template <class Entry, class Fetch, class Visitor>
void for_each_entry(const Vector<const Entry*>& candidates, Fetch&& fetch, Visitor&& on) {
  constexpr size_t kAhead = 12;
  for (size_t i = 0; i < candidates.size(); ++i) {
    check_deadline_at_step(i);
    if (i + 2 * kAhead < candidates.size()) prefetch_whole(candidates[i + 2 * kAhead]);
    if (i + kAhead < candidates.size()) fetch(*candidates[i + kAhead]);
    on(*candidates[i]);
  }
}
template <class Entry, class Visitor>
void for_each_entry(const Vector<const Entry*>& candidates, Visitor&& on) {
  for_each_entry(candidates, [](const Entry&) {}, on);
}

}  // namespace shunlu
