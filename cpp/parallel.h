#pragma once

#include <algorithm>
#include <atomic>
#include <future>

#include "arrays.h"

namespace shunlu {

// Calls `work(i)` for each i below `count`, on this thread and up to `threads - 1` others. After an
// exception no further call starts, and it is thrown here.
template <class Work>
void parallel_for(size_t count, size_t threads, Work&& work) {
  std::atomic<size_t> next = 0;
  const auto run = [&] {
    try {
      for (size_t i; (i = next++) < count;) work(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  // If no thread can start, these are deferred, and find nothing left to do.
  Vector<std::future<void>> others;
  for (size_t i = 1; i < std::min(threads, count); ++i) others.push_back(std::async(run));
  run();
  for (auto& other : others) other.get();
}

}  // namespace shunlu
