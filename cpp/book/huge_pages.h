// A search visits thousands of orders that lie all over the heap. On pages of 4 KB, finding each
// page took longer than reading the order.
#pragma once

#include <memory>
#include <memory_resource>
#include <vector>

namespace shunlu {

// Memory on huge pages, where the system has them. Any thread may use it. What is freed is used
// again, but never given back to the system.
std::pmr::memory_resource* huge_pages();

template <class T>
struct HugePageAllocator {
  using value_type = T;

  HugePageAllocator() = default;
  template <class Other>
  HugePageAllocator(HugePageAllocator<Other>) {}

  T* allocate(size_t count) {
    return static_cast<T*>(huge_pages()->allocate(count * sizeof(T), alignof(T)));
  }
  void deallocate(T* items, size_t count) {
    huge_pages()->deallocate(items, count * sizeof(T), alignof(T));
  }
  bool operator==(HugePageAllocator) const { return true; }
  bool operator!=(HugePageAllocator) const { return false; }
};

template <class T>
using HugePageVector = std::vector<T, HugePageAllocator<T>>;

template <class T, class... Arguments>
std::shared_ptr<T> make_on_huge_pages(Arguments&&... arguments) {
  return std::allocate_shared<T>(HugePageAllocator<T>(), std::forward<Arguments>(arguments)...);
}

}  // namespace shunlu
