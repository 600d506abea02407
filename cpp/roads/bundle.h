#pragma once

#include <array>

#include "roads/reach.h"

namespace shunlu {

// Milliseconds for up to eight places at once. A float holds them exactly up to 4.6 hours.
struct Lanes {
  static constexpr size_t kCount = 8;
  static constexpr double kExactMs = 1 << 24;
  // Every x86-64 and Arm processor has registers of this width.
  using Four = float __attribute__((vector_size(16)));

  static Lanes all(float ms) { return {{Four{} + ms, Four{} + ms}}; }

  float operator[](size_t lane) const { return halves[lane / 4][lane % 4]; }
  void set(size_t lane, float ms) { halves[lane / 4][lane % 4] = ms; }
  Lanes operator+(Lanes other) const {
    return {{halves[0] + other.halves[0], halves[1] + other.halves[1]}};
  }
  Lanes operator+(float ms) const { return {{halves[0] + ms, halves[1] + ms}}; }

  static Four lesser(Four a, Four b) { return a < b ? a : b; }
  friend Lanes least(Lanes a, Lanes b) {
    return {{lesser(a.halves[0], b.halves[0]), lesser(a.halves[1], b.halves[1])}};
  }
  float lowest() const {
    const Four four = lesser(halves[0], halves[1]);
    const Four two = lesser(four, Four{four[2], four[3], four[2], four[3]});
    return two[0] < two[1] ? two[0] : two[1];
  }

  Four halves[2];
};

// Like a Reach for each of several places, but of times alone, so that one sweep serves them all.
// A lane with no place is infinite.
class Bundle {
 public:
  void aim(const Map& map, Span<Anchor> places, Reach::Direction direction);

  // Each equals the duration of `route_cost`.
  Lanes times_ms(const Spot& other) const;

  // Lower bounds, for a mark that is on a link.
  Lanes floors_to(Mark end) const { return on_link(end) + Mark::kTickMs * end.least_offset_ticks; }
  Lanes floors_from(Mark start) const {
    return on_link(start) + -Mark::kTickMs * start.most_offset_ticks;
  }

 private:
  // A link's two segments share a cache line.
  struct alignas(64) Pair {
    Lanes ms[2];
  };

  Lanes& at(Index vertex) { return pairs_[vertex / 2].ms[vertex % 2]; }
  const Lanes& at(Index vertex) const { return pairs_[vertex / 2].ms[vertex % 2]; }
  Lanes on_link(Mark mark) const {
    return least(pairs_[mark.entry - 1].ms[0], pairs_[mark.entry - 1].ms[1]);
  }

  const Map* map_ = nullptr;
  Span<Anchor> places_;
  Reach::Direction direction_ = Reach::kFrom;
  Vector<Pair> pairs_;
};

}  // namespace shunlu
