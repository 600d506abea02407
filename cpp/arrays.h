// Flat arrays: a borrowed view of one, and many short lists stored back to back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace shunlu {

using Index = uint32_t;
inline constexpr Index kNone = std::numeric_limits<Index>::max();

template <class T>
using Vector = std::vector<T>;

template <class T>
class Span {
 public:
  using value_type = T;

  Span() = default;
  Span(const T* data, size_t size) : data_(data), size_(size) {}

  const T* data() const { return data_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  size_t size() const { return size_; }
  const T& operator[](size_t i) const { return data_[i]; }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

template <class T>
Span<T> span_of(const Vector<T>& items) {
  return {items.data(), items.size()};
}

inline constexpr size_t kAheadBytes = 2048;

// For long runs of memory. The processor's own prefetching stops at the end of each page.
inline void prefetch_ahead(const void* at) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(at) + kAheadBytes));
}

// The part of a run that `prefetch_ahead` does not reach.
template <class Run>
void prefetch_start(const Run& run) {
  for (size_t at = 0; at < kAheadBytes && at < run.size() * sizeof(run[0]); at += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(run.data()) + at);
}

template <class T>
void prefetch_whole(const T* object) {
  for (size_t at = 0; at < sizeof(T); at += 64)
    __builtin_prefetch(reinterpret_cast<const char*>(object) + at);
}

// `Array` is Vector while building, and Span over a mapped file while serving.
template <class T, template <class> class Array>
struct Lists {
  Array<uint64_t> starts;
  Array<T> items;

  size_t size() const { return starts.size() - 1; }
  Span<T> operator[](size_t i) const {
    return {items.data() + starts[i], static_cast<size_t>(starts[i + 1] - starts[i])};
  }
};

template <class T>
Lists<T, Vector> flatten(Vector<Vector<T>> lists) {
  Lists<T, Vector> flat{{0}, {}};
  for (const auto& list : lists) flat.starts.push_back(flat.starts.back() + list.size());
  flat.items.reserve(flat.starts.back());
  for (const auto& list : lists) flat.items.insert(flat.items.end(), list.begin(), list.end());
  return flat;
}

}  // namespace shunlu
