#pragma once

#include "book/itinerary.h"
#include "book/snapshot.h"

namespace shunlu {

// Bounds when a car with no stops reaches a place, given bounds on the drive there. A search asks
// this of thousands of orders, so it remembers its answers by the half minute of driving.
class PassingTimes {
 public:
  explicit PassingTimes(const Itinerary& base)
      : base_(base), earliest_s_(kMaxSteps + 1, NAN), latest_s_(earliest_s_) {}

  // Say whether the car comes after the order's window, even with that walk, or too long before it.
  bool is_late(int64_t least_ms, double walk_s, Timed order) {
    // A row holds no later second than the clamp leaves.
    return second_before(earliest_s(least_ms) - walk_s - 1) > order.latest_s;
  }
  bool is_early(int64_t most_ms, Timed order) {
    return latest_s(most_ms) + base_.trip().limits.max_wait_s < order.earliest_s - 1.0;
  }

 private:
  double earliest_s(int64_t least_ms) {
    const int64_t steps = std::min(least_ms / kStepMs, kMaxSteps);
    if (std::isnan(earliest_s_[steps]))
      earliest_s_[steps] =
          base_.earliest_s() + factors().shortest_drive_s(base_.earliest_s(), steps * kStepS);
    return earliest_s_[steps];
  }
  double latest_s(int64_t most_ms) {
    const int64_t steps = most_ms / kStepMs + 1;
    if (steps > kMaxSteps) return INFINITY;
    if (std::isnan(latest_s_[steps]))
      latest_s_[steps] =
          base_.latest_s() + factors().longest_drive_s(base_.latest_s(), steps * kStepS);
    return latest_s_[steps];
  }

  static constexpr int64_t kStepS = 30, kStepMs = 1000 * kStepS, kMaxSteps = 24 * 120;

  const HourFactors& factors() const { return base_.trip().hour_factors; }

  const Itinerary& base_;
  Vector<double> earliest_s_, latest_s_;
};

}  // namespace shunlu
