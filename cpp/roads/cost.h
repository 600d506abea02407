#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "arrays.h"

namespace shunlu {

// A duration and a distance in one integer, the duration in the high bits. One addition sums both,
// and one comparison picks the faster road, or the shorter of two equally fast ones.
class Cost {
 public:
  // `Cost()` is zero. A plain `Cost c;` is left unset, so that scratch arrays cost nothing.
  Cost() = default;

  static Cost of(double duration_s, double distance_m) {
    return Cost(std::llround(duration_s * 1000) * kOneMs + std::llround(distance_m * 10));
  }
  static constexpr Cost of_ms(int64_t duration_ms) { return Cost(duration_ms * kOneMs); }
  static constexpr Cost of_dm(int64_t distance_dm) { return Cost(distance_dm); }
  static constexpr Cost smallest() { return Cost(1); }
  // Small enough that a few of them can be added without overflow.
  static constexpr Cost unreachable() { return Cost(int64_t{1} << 59); }

  bool reachable() const { return bits_ < unreachable().bits_ / 2; }
  int64_t duration_ms() const { return (bits_ + kOneMs / 2) >> kDistanceBits; }
  // In units of kCoarseMs, rounded down. It is the upper half of the bits, so it costs nothing.
  int32_t coarse_duration() const { return static_cast<int32_t>(bits_ >> 32); }
  static constexpr int64_t kCoarseMs = 16;
  double duration_s() const { return static_cast<double>(duration_ms()) / 1000; }
  int64_t distance_dm() const { return bits_ - duration_ms() * kOneMs; }
  double distance_m() const { return static_cast<double>(distance_dm()) / 10; }
  Cost or_unreachable(bool keeps) const { return Cost(bits_ + !keeps * unreachable().bits_); }

  Cost operator+(Cost other) const { return Cost(bits_ + other.bits_); }
  Cost operator-(Cost other) const { return Cost(bits_ - other.bits_); }
  Cost& operator+=(Cost other) { return *this = *this + other; }
  bool operator<(Cost other) const { return bits_ < other.bits_; }
  bool operator<=(Cost other) const { return bits_ <= other.bits_; }
  bool operator==(Cost other) const { return bits_ == other.bits_; }

 private:
  friend class CostLanes;
  // Gives the least `a[i] + b[i]`. On plain integers, the loop becomes SIMD code.
  [[gnu::always_inline]] friend Cost least_sum(const Cost* a, const Cost* b, size_t count) {
    int64_t bits = unreachable().bits_;
    for (size_t i = 0; i < count; ++i) bits = std::min(bits, a[i].bits_ + b[i].bits_);
    return Cost(bits);
  }

  // Decimetres with a sign, which is enough for 13,000 km.
  static constexpr int kDistanceBits = 28;
  static constexpr int64_t kOneMs = int64_t{1} << kDistanceBits;

  explicit constexpr Cost(int64_t bits) : bits_(bits) {}

  int64_t bits_;
};

// By value, unlike std::min, so that it compiles to a conditional move.
inline Cost least(Cost a, Cost b) { return b < a ? b : a; }

}  // namespace shunlu
