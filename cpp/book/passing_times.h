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

// The same by the least and the greatest factor on the way. That is quicker, and as tight unless
// the trip is long.
class LinearPassingTimes {
 public:
  explicit LinearPassingTimes(const Itinerary& base)
      : first_s_(second_before(base.earliest_s() - 1)),
        last_s_(std::ceil(base.latest_s() + base.trip().limits.max_wait_s + 2)) {
    const HourFactors& factors = base.trip().hour_factors;
    const double until_s = base.trip().horizon_s(base.now_s());
    least_ = static_cast<int64_t>(kOne / 1000 * factors.least(base.earliest_s(), until_s));
    greatest_ =
        static_cast<int64_t>(kOne / 1000 * factors.greatest(base.earliest_s(), until_s)) + 1;
  }

  bool is_late(int64_t least_ms, double walk_s, Timed order) const {
    return (first_s_ + (least_ms * least_ >> kBits) - int64_t(std::ceil(walk_s)) > order.latest_s) &
           (order.latest_s != UINT32_MAX);
  }
  bool is_early(int64_t most_ms, Timed order) const {
    return last_s_ + (most_ms * greatest_ >> kBits) < order.earliest_s;
  }

 private:
  // Seconds for each of the map's milliseconds, in fixed point.
  static constexpr int kBits = 24;
  static constexpr double kOne = 1 << kBits;

  int64_t first_s_, last_s_, least_, greatest_;
};

// Drops, and counts, the orders that a car with no stops passes too late or too early.
template <class Times>
struct TimeFilter {
  Times times;
  uint32_t late_count = 0, early_count = 0;

  // `approach_ms` is the shortest and the longest that the drive to the pickup can be within the
  // budget. It has no branches, which would often be guessed wrong.
  bool operator()(Timed order, std::pair<int64_t, int64_t> approach_ms, double walk_s) {
    const auto [least_ms, most_ms] = approach_ms;
    const bool is_in_budget = least_ms <= most_ms;
    const bool is_late = times.is_late(std::min(least_ms, most_ms), walk_s, order);
    const bool is_early = times.is_early(most_ms, order);
    late_count += is_in_budget & is_late;
    early_count += is_in_budget & is_early & !is_late;
    return is_in_budget & !(is_late | is_early);
  }
};

}  // namespace shunlu
