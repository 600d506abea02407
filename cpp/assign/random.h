#pragma once

#include <cstdint>
#include <utility>

#include "arrays.h"

namespace shunlu {

// SplitMix64. The standard library's distributions differ between its makers, and a seed must give
// the same assignment everywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
  }
  size_t below(size_t count) { return (next() >> 32) * count >> 32; }
  // From 0 to 1, without either.
  double uniform() { return ((next() >> 12) + 0.5) / (uint64_t{1} << 52); }

  template <class T>
  const T& choice(const Vector<T>& items) {
    return items[below(items.size())];
  }
  template <class T>
  void shuffle(Vector<T>& items) {
    for (size_t i = 0; i < items.size(); ++i)
      std::swap(items[i], items[i + below(items.size() - i)]);
  }

 private:
  uint64_t state_;
};

}  // namespace shunlu
