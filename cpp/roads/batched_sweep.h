#pragma once

#include <array>

#include "roads/one_to_many.h"

namespace shunlu {

// Milliseconds for up to eight places at once. A float holds them exactly up to 4.6 hours.
struct SimdTimes {
  static constexpr size_t kCount = 8;
  static constexpr double kExactMs = 1 << 24;
  // Every x86-64 and Arm processor has registers of this width.
  using Four = float __attribute__((vector_size(16)));

  static SimdTimes all(float ms) { return {{Four{} + ms, Four{} + ms}}; }

  float operator[](size_t lane) const { return halves[lane / 4][lane % 4]; }
  void set(size_t lane, float ms) { halves[lane / 4][lane % 4] = ms; }
  SimdTimes operator+(SimdTimes other) const {
    return {{halves[0] + other.halves[0], halves[1] + other.halves[1]}};
  }
  SimdTimes operator+(float ms) const { return {{halves[0] + ms, halves[1] + ms}}; }

  static Four lesser(Four a, Four b) { return a < b ? a : b; }
  friend SimdTimes least(SimdTimes a, SimdTimes b) {
    return {{lesser(a.halves[0], b.halves[0]), lesser(a.halves[1], b.halves[1])}};
  }
  float lowest() const {
    const Four four = lesser(halves[0], halves[1]);
    const Four two = lesser(four, Four{four[2], four[3], four[2], four[3]});
    return two[0] < two[1] ? two[0] : two[1];
  }

  Four halves[2];
};

// PHAST for several sources at once, one in each SIMD lane. It keeps times alone, and one sweep
// serves them all. A lane with no place is infinite.
class BatchedSweep {
 public:
  void reset(const Map& map, Span<SnappedPoint> places, OneToManyQuery::Direction direction);

  // Each equals the duration of `route_cost`.
  SimdTimes times_ms(const EdgePosition& other) const;

  // Lower bounds, for a packed position that is on a link.
  SimdTimes lower_bounds_to(PackedPosition end) const {
    return on_link(end) + PackedPosition::kTickMs * end.least_offset_ticks;
  }
  SimdTimes lower_bounds_from(PackedPosition start) const {
    return on_link(start) + -PackedPosition::kTickMs * start.most_offset_ticks;
  }

 private:
  // A link's two segments share a cache line.
  struct alignas(64) Pair {
    SimdTimes ms[2];
  };

  SimdTimes& at(Index vertex) { return pairs_[vertex / 2].ms[vertex % 2]; }
  const SimdTimes& at(Index vertex) const { return pairs_[vertex / 2].ms[vertex % 2]; }
  SimdTimes on_link(PackedPosition packed) const {
    return least(pairs_[packed.entry - 1].ms[0], pairs_[packed.entry - 1].ms[1]);
  }

  const Map* map_ = nullptr;
  Span<SnappedPoint> places_;
  OneToManyQuery::Direction direction_ = OneToManyQuery::kFrom;
  Vector<Pair> pairs_;
};

}  // namespace shunlu
