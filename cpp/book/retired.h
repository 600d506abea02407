#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <utility>

#include "arrays.h"

namespace shunlu {

// If this is true, all that other threads did through their shares is over.
template <class T>
bool is_only_owner(const std::shared_ptr<T>& shared) {
  // Dropping a copy also acquires, and unlike the fence it shows in the thread sanitizer.
  if (std::shared_ptr<T>(shared).use_count() > 2) return false;
  std::atomic_thread_fence(std::memory_order_acquire);
  return true;
}

// Epoch-based reclamation: a removed item is kept until no result that may point to it is left. A
// result takes one pin, which costs far less than a share in each of its thousands of items. A pin
// keeps only items that are older than itself, so a long search holds one book's worth at most.
class Retired {
 public:
  using Item = std::shared_ptr<const void>;

  Item pin() {
    if (pins_.empty() || pins_.back()->epoch != epoch_) {
      collect();
      pins_.push_back(std::make_shared<Pin>(Pin{epoch_, {}}));
    }
    return pins_.back();
  }

  // Call this for each item that enters the book.
  uint64_t next_epoch() { return ++epoch_; }

  void add(const Item& item, uint64_t entered_epoch) {
    ++epoch_;
    free_some();
    for (const auto& pin : pins_)
      if (pin->epoch >= entered_epoch) pin->items.push_back(item);
  }

  // Frees a few items, since a write waits for it. Returns false once there are none to free.
  bool free_some() {
    collect();
    if (unpinned_.empty()) return false;
    Vector<Item>& items = unpinned_.back();
    items.resize(items.size() - std::min(items.size(), kFreedAtOnce));
    if (items.empty()) unpinned_.pop_back();
    return true;
  }

 private:
  static constexpr size_t kFreedAtOnce = 16;

  struct Pin {
    uint64_t epoch;
    Vector<Item> items;
  };

  void collect() {
    for (size_t i = pins_.size(); i-- > 0;) {
      if (!is_only_owner(pins_[i])) continue;
      if (!pins_[i]->items.empty()) unpinned_.push_back(std::move(pins_[i]->items));
      pins_.erase(pins_.begin() + i);
    }
  }

  uint64_t epoch_ = 0;
  Vector<std::shared_ptr<Pin>> pins_;  // oldest first
  Vector<Vector<Item>> unpinned_;
};

}  // namespace shunlu
