#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "arrays.h"

namespace shunlu {

// Removed items, kept until no result that may point to them is left. A result takes one pin,
// which costs far less than a share in each of its thousands of items.
class Retired {
 public:
  std::shared_ptr<const void> pin() const { return newer_; }

  void add(std::shared_ptr<const void> item) {
    newer_->push_back(std::move(item));
    // Only results that pinned the older list can point into it.
    if (older_.use_count() > 1) return;
    std::atomic_thread_fence(std::memory_order_acquire);
    older_ = std::exchange(newer_, std::make_shared<Items>());
  }

 private:
  using Items = Vector<std::shared_ptr<const void>>;

  std::shared_ptr<Items> older_, newer_ = std::make_shared<Items>();
};

}  // namespace shunlu
