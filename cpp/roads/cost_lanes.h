// Eight costs in SIMD lanes, for functions that are SHUNLU_VECTORIZED.
#pragma once

#include <utility>

#include "roads/cost.h"
#include "vectorized.h"

namespace shunlu {

// Its masks come from the signs of differences. GCC takes a comparison apart, lane by lane, on any
// processor whose registers are narrower than the vector.
class alignas(64) CostLanes {
 public:
  static constexpr size_t kCount = 8;
  static size_t padded(size_t count) { return (count + kCount - 1) / kCount * kCount; }

  CostLanes() = default;
  [[gnu::always_inline]] CostLanes(Cost all) {
    for (size_t i = 0; i < kCount; ++i) bits_[i] = all.bits_;
  }

  [[gnu::always_inline]] static CostLanes load(const Cost* costs) {
    CostLanes lanes;
    __builtin_memcpy(&lanes.bits_, costs, sizeof lanes);
    return lanes;
  }
  [[gnu::always_inline]] static CostLanes gather(const Cost* costs, const uint16_t* indices) {
    const auto at = [&](size_t lane) { return costs[indices[lane]].bits_; };
    return CostLanes(Bits{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)});
  }
  [[gnu::always_inline]] static CostLanes of_dm(const uint16_t* distances_dm) {
    CostLanes lanes;
    for (size_t i = 0; i < kCount; ++i) lanes.bits_[i] = distances_dm[i];
    return lanes;
  }
  // Each of eight amounts at that rate, to the nearest millisecond.
  [[gnu::always_inline]] static CostLanes at_rate(const uint16_t* amounts, double ms_each) {
    CostLanes lanes;
    int32_t ms[kCount];
    for (size_t i = 0; i < kCount; ++i) ms[i] = static_cast<int32_t>(amounts[i] * ms_each + 0.5);
    for (size_t i = 0; i < kCount; ++i) lanes.bits_[i] = ms[i];
    lanes.bits_ <<= Cost::kDistanceBits;
    return lanes;
  }
  [[gnu::always_inline]] void store(Cost* costs) const {
    __builtin_memcpy(static_cast<void*>(costs), &bits_, sizeof bits_);
  }

  [[gnu::always_inline]] Cost operator[](size_t lane) const { return Cost(bits_[lane]); }
  [[gnu::always_inline]] void set(size_t lane, Cost cost) { bits_[lane] = cost.bits_; }

  [[gnu::always_inline]] CostLanes operator+(const CostLanes& other) const {
    return CostLanes(bits_ + other.bits_);
  }
  [[gnu::always_inline]] CostLanes operator-(const CostLanes& other) const {
    return CostLanes(bits_ - other.bits_);
  }
  // Keeps the lanes in which `a < b`, and makes the others zero.
  [[gnu::always_inline]] CostLanes where_less(const CostLanes& a, const CostLanes& b) const {
    return CostLanes(bits_ & -Bits(Unsigned(a.bits_ - b.bits_) >> 63));
  }
  [[gnu::always_inline]] friend CostLanes least(const CostLanes& a, const CostLanes& b) {
    return CostLanes(b.bits_ < a.bits_ ? b.bits_ : a.bits_);
  }

  [[gnu::always_inline]] Cost least_lane() const {
    CostLanes folded = least(*this, shuffled<4, 5, 6, 7, 0, 1, 2, 3>());
    folded = least(folded, folded.shuffled<2, 3, 0, 1, 6, 7, 4, 5>());
    return least(folded[0], folded[1]);
  }
  // Rounds each cost down, by less than a millisecond, and numbers the lanes from `first` in the
  // bits that this frees. The least of such costs then tells where it came from.
  [[gnu::always_inline]] CostLanes numbered(size_t first) const {
    return CostLanes((bits_ & ~kNumberMask) | (Bits{0, 1, 2, 3, 4, 5, 6, 7} + first));
  }
  [[gnu::always_inline]] std::pair<Cost, size_t> least_numbered() const {
    const int64_t bits = least_lane().bits_;
    return {Cost(bits & ~kNumberMask), bits & kNumberMask};
  }

  // A set of up to 64 lanes, from vectors that follow one another.
  class Mask {
   public:
    // Appends a vector's lanes. Those in which both `a` and `b` are negative join the set.
    [[gnu::always_inline]] void append(const CostLanes& a, const CostLanes& b);
    [[gnu::always_inline]] uint64_t bits() const {
      uint64_t all = 0;
      for (size_t i = 0; i < kCount; ++i) all |= set_[i];
      return all;
    }

   private:
    using Unsigned = uint64_t __attribute__((vector_size(64)));
    Unsigned set_{}, next_{1, 2, 4, 8, 16, 32, 64, 128};
  };

 private:
  using Bits = int64_t __attribute__((vector_size(64)));
  using Unsigned = uint64_t __attribute__((vector_size(64)));

  [[gnu::always_inline]] explicit CostLanes(const Bits& bits) : bits_(bits) {}
  template <size_t... kLanes>
  [[gnu::always_inline]] CostLanes shuffled() const {
    return CostLanes(Bits{bits_[kLanes]...});
  }

  static constexpr int64_t kNumberMask = 0xFFFF;

  Bits bits_;
};

inline void CostLanes::Mask::append(const CostLanes& a, const CostLanes& b) {
  set_ |= next_ & -(Unsigned(a.bits_ & b.bits_) >> 63);
  next_ <<= kCount;
}

}  // namespace shunlu
