#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "book/retired.h"
#include "book/snapshot.h"

namespace shunlu {

// A copy-on-write spatial index of items by time slot and area. A snapshot shares the slots and
// their buckets. A write copies the slot and the bucket that it changes, if a snapshot has them.
template <class Row, class Entry>
class SpaceTimeIndex {
 public:
  using Snapshot = shunlu::Snapshot<Row, Entry>;

  // `item` owns what the row and the entry point to.
  void add(std::shared_ptr<const void> item, const Row& row, const Entry& entry, Index key,
           const typename Row::Detail* detail = nullptr) {
    const uint32_t start_s = row.earliest_s / kSlotS * kSlotS;
    auto& shared = slots_[start_s];
    if (!shared) shared = std::make_shared<Slot>(Slot{start_s, 0, 0, {}});
    Slot& slot = writable(shared);
    slot.latest_s = std::max(slot.latest_s, row.latest_s);
    const auto [first, end] = buckets_of(slot, key);
    const size_t index = row_count(first, end);
    const auto last = index % kBucketRows > 0
                          ? end - 1
                          : slot.buckets.insert(end, {key, 0, std::make_shared<Bucket>()});
    Bucket& bucket = writable(last->bucket);
    bucket.shared_times = bucket.shared_times.shared_with(row);
    bucket.rows.push_back(row);
    bucket.entries.push_back(entry);
    if (detail) bucket.details.push_back(*detail);
    ++last->size;
    ++slot.row_count;
    id_count_ += !contains(id_of(entry));
    positions_.emplace(
        id_of(entry),
        Position{{start_s, key, index}, row.latest_s, retired_.next_epoch(), std::move(item)});
  }

  // Removes the items of that id whose times end before `before_s`.
  void remove(const std::string& id, double before_s = INFINITY) {
    for (auto [held, end] = positions_.equal_range(id); held != end;)
      held = held->second.latest_s < before_s ? erase(held) : std::next(held);
  }

  // The snapshot has every row whose times meet the period.
  Snapshot snapshot(Period period) {
    Snapshot taken{{}, retired_.pin(), id_count_};
    for (const auto& [start_s, slot] : slots_) {
      if (start_s > period.until_s) break;
      if (slot->may_meet(period)) taken.slots.push_back(slot);
    }
    return taken;
  }

  Vector<std::shared_ptr<const void>> items_of(const std::string& id) const {
    Vector<std::shared_ptr<const void>> items;
    for (auto [held, end] = positions_.equal_range(id); held != end; ++held)
      items.push_back(held->second.item);
    return items;
  }

  bool free_some() { return retired_.free_some(); }
  size_t id_count() const { return id_count_; }
  bool contains(const std::string& id) const { return positions_.find(id) != positions_.end(); }

 private:
  using Bucket = typename Snapshot::Bucket;
  using Slot = typename Snapshot::Slot;
  using BucketIterator = typename Vector<typename Snapshot::BucketRef>::iterator;

  static constexpr uint32_t kSlotS = 600;
  static constexpr size_t kBucketRows = Snapshot::kBucketRows;
  static_assert(std::is_trivially_copyable_v<Row> && std::is_trivially_copyable_v<Entry>);

  struct Address {
    uint32_t slot_start_s;
    Index key;
    size_t index;  // among the rows of all that key's buckets

    bool operator==(const Address& other) const {
      return slot_start_s == other.slot_start_s && key == other.key && index == other.index;
    }
  };
  struct Position {
    Address address;
    uint32_t latest_s;
    uint64_t epoch;
    std::shared_ptr<const void> item;
  };
  using Positions = std::unordered_multimap<std::string, Position>;

  template <class T>
  static T& writable(std::shared_ptr<T>& shared) {
    if (!is_only_owner(shared)) shared = std::make_shared<T>(*shared);
    return *shared;
  }

  static std::pair<BucketIterator, BucketIterator> buckets_of(Slot& slot, Index key) {
    const auto first = std::partition_point(slot.buckets.begin(), slot.buckets.end(),
                                            [&](const auto& ref) { return ref.key < key; });
    return {first, std::partition_point(first, slot.buckets.end(),
                                        [&](const auto& ref) { return ref.key == key; })};
  }

  static size_t row_count(BucketIterator first, BucketIterator end) {
    return first == end ? 0 : (end - first - 1) * kBucketRows + end[-1].size;
  }

  Position& position_at(const std::string& id, Address address) {
    auto held = positions_.equal_range(id).first;
    while (!(held->second.address == address)) ++held;
    return held->second;
  }

  // The key's last item fills the gap. It gives the next position.
  typename Positions::iterator erase(typename Positions::iterator held) {
    const auto [start_s, key, index] = held->second.address;
    const auto shared = slots_.find(start_s);
    Slot& slot = writable(shared->second);
    const auto [first, end] = buckets_of(slot, key);
    Bucket &gap = writable(first[index / kBucketRows].bucket), &last = writable(end[-1].bucket);
    position_at(id_of(last.entries.back()), {start_s, key, row_count(first, end) - 1})
        .address.index = index;
    gap.shared_times = gap.shared_times.shared_with(last.rows.back());
    gap.rows[index % kBucketRows] = last.rows.back();
    gap.entries[index % kBucketRows] = last.entries.back();
    if (!last.details.empty()) {
      gap.details[index % kBucketRows] = last.details.back();
      last.details.pop_back();
    }
    last.rows.pop_back();
    last.entries.pop_back();
    --slot.row_count;
    if (--end[-1].size == 0) slot.buckets.erase(end - 1);
    if (slot.buckets.empty()) slots_.erase(shared);
    id_count_ -= positions_.count(held->first) == 1;
    retired_.add(held->second.item, held->second.epoch);
    return positions_.erase(held);
  }

  std::map<uint32_t, std::shared_ptr<Slot>> slots_;  // by `start_s`
  Positions positions_;
  size_t id_count_ = 0;
  Retired retired_;
};

}  // namespace shunlu
