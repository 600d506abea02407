#pragma once

#include "book/itinerary.h"

namespace shunlu {

// Bounds when a car with no stops reaches a place, given bounds on the drive there. A search asks
// this of thousands of orders, so it remembers its answers by the half minute of driving.
class PassingTimes {
 public:
  explicit PassingTimes(const Itinerary& base)
      : base_(base), earliest_s_(kMaxSteps + 1, NAN), latest_s_(earliest_s_) {}

  double earliest_s(int64_t least_ms) {
    return arrival_s(earliest_s_, base_.earliest_s(), std::min(least_ms / kStepMs, kMaxSteps));
  }
  double latest_s(int64_t most_ms) {
    const int64_t steps = most_ms / kStepMs + 1;
    return steps > kMaxSteps ? INFINITY : arrival_s(latest_s_, base_.latest_s(), steps);
  }

 private:
  static constexpr int64_t kStepMs = 30'000, kMaxSteps = 24 * 120;

  double arrival_s(Vector<double>& known_s, double departure_s, size_t steps) const {
    if (std::isnan(known_s[steps]))
      known_s[steps] =
          departure_s + base_.trip().hour_factors.drive_s(departure_s, steps * kStepMs / 1000.0);
    return known_s[steps];
  }

  const Itinerary& base_;
  Vector<double> earliest_s_, latest_s_;
};

}  // namespace shunlu
