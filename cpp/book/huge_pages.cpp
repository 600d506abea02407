#include "book/huge_pages.h"

#include <sys/mman.h>

#include <mutex>

namespace shunlu {
namespace {

using std::pmr::memory_resource;

constexpr size_t kHugePageBytes = 2 << 20;
// Larger blocks go to the heap, which can give them back.
constexpr size_t kLargestPooledBytes = 4096;

class Regions final : public memory_resource {
  void* do_allocate(size_t bytes, size_t) override {
    void* const region = ::operator new(bytes, std::align_val_t{kHugePageBytes});
#ifdef MADV_HUGEPAGE
    madvise(region, bytes, MADV_HUGEPAGE);
#endif
    return region;
  }
  void do_deallocate(void* region, size_t, size_t) override {
    ::operator delete(region, std::align_val_t{kHugePageBytes});
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

// The library's synchronized pool keeps what one thread has freed from all the others.
class Pool final : public memory_resource {
  void* do_allocate(size_t bytes, size_t alignment) override {
    const std::lock_guard held(mutex_);
    return source_of(bytes)->allocate(bytes, alignment);
  }
  void do_deallocate(void* block, size_t bytes, size_t alignment) override {
    const std::lock_guard held(mutex_);
    source_of(bytes)->deallocate(block, bytes, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  memory_resource* source_of(size_t bytes) {
    return bytes <= kLargestPooledBytes ? &blocks_ : std::pmr::new_delete_resource();
  }

  std::mutex mutex_;
  Regions regions_;
  std::pmr::monotonic_buffer_resource chunks_{32 * kHugePageBytes, &regions_};
  std::pmr::unsynchronized_pool_resource blocks_{{1024, kLargestPooledBytes}, &chunks_};
};

}  // namespace

memory_resource* huge_pages() {
#ifdef __SANITIZE_ADDRESS__
  return std::pmr::new_delete_resource();
#else
  // It is never destroyed, since Python may free an order after the statics.
  static Pool* const pool = new Pool;
  return pool;
#endif
}

}  // namespace shunlu
