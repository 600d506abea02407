#pragma once

#include "book/itinerary.h"
#include "book/snapshot.h"

namespace shunlu {

// Bounds when a car with no stops reaches a place, given bounds on the drive there. A search asks
// this of thousands of orders, so it remembers its answers by the half minute of driving.
class PassingTimes {
 public:
  explicit PassingTimes(const Itinerary& base) : base_(base) {}

  // Say whether the car comes after the order's window, even with that walk, or too long before it.
  bool is_late(int64_t least_ms, double walk_s, Timed order) {
    // A row holds no later second than that.
    return (earliest_s(least_ms) - walk_s - 1 > order.latest_s) & (order.latest_s != UINT32_MAX);
  }
  bool is_early(int64_t most_ms, Timed order) {
    return latest_s(most_ms) + base_.trip().limits.max_wait_s < order.earliest_s - 1.0;
  }

 private:
  double earliest_s(int64_t least_ms) {
    const auto steps = static_cast<size_t>(std::clamp<int64_t>(least_ms / kStepMs, 0, kMaxSteps));
    if (steps >= earliest_s_.size()) extend(steps);
    return earliest_s_[steps];
  }
  double latest_s(int64_t most_ms) {
    const auto steps = static_cast<size_t>(std::max<int64_t>(most_ms, 0) / kStepMs + 1);
    if (steps > kMaxSteps) return INFINITY;
    if (steps >= latest_s_.size()) extend(steps);
    return latest_s_[steps];
  }
  [[gnu::noinline]] void extend(size_t steps) {
    const double first_s = base_.earliest_s(), last_s = base_.latest_s();
    for (size_t step = earliest_s_.size(); step <= steps; ++step) {
      earliest_s_.push_back(first_s + factors().shortest_drive_s(first_s, step * kStepS));
      latest_s_.push_back(last_s + factors().longest_drive_s(last_s, step * kStepS));
    }
  }

  static constexpr int64_t kStepS = 30, kStepMs = 1000 * kStepS, kMaxSteps = 24 * 120;

  const HourFactors& factors() const { return base_.trip().hour_factors; }

  const Itinerary& base_;
  Vector<double> earliest_s_, latest_s_;
};

}  // namespace shunlu
