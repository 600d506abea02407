// Inserts many orders, each into a trip with no stops, side by side in SIMD lanes.
#pragma once

#include "book/feasible_matches.h"
#include "book/only_rider.h"

namespace shunlu {

// A cost of which nothing is measured, and which is short enough for 32 bits. Those convert to
// doubles in lanes on any processor.
struct ShortCost {
  Cost cost;

  double duration_s() const { return static_cast<int32_t>(cost.duration_ms()) / 1000.0; }
  double distance_m() const { return static_cast<int32_t>(cost.distance_dm()) / 10.0; }
  ShortCost operator+(ShortCost other) const { return {cost + other.cost}; }
};

// Answers as the Itinerary of a trip with no stops does, for a plan that ends by `until_s()`.
class EmptyCar {
 public:
  EmptyCar() = default;
  explicit EmptyCar(const Itinerary& base);
  // Says whether one can stand for the trip's itinerary.
  static bool suits(const Trip& trip) {
    return trip.stops.empty() && trip.hour_factors.live_factor() == 0;
  }

  // The same car later on, if it has not set off and has no deadline.
  EmptyCar at(double now_s) const {
    EmptyCar later = *this;
    later.earliest_s_ = std::max(earliest_s_, now_s);
    return later;
  }

  double until_s() const { return until_s_; }
  bool has_destination() const { return has_destination_ != 0; }
  double earliest_s() const { return earliest_s_; }
  double latest_s() const { return latest_s_; }
  double arrive_by_s() const { return arrive_by_s_; }
  double max_wait_s() const { return max_wait_s_; }
  double max_driving_s(double factor) const {
    const double first_s = max_driving_s_[0], second_s = max_driving_s_[1];
    return factor == factors_.first ? first_s : second_s;
  }
  ShortCost detour() const { return detour_; }
  ShortCost whole_drive() const { return whole_drive_; }
  ShortCost solo() const { return solo_; }

  double factor_at(double time_s) const { return factors_.at(time_s); }
  double scaled_s(double factor, ShortCost cost) const { return factor * cost.duration_s(); }
  double drive_s(double departure_s, ShortCost leg) const {
    return factors_.drive_s(departure_s, leg.duration_s());
  }
  double departure_for_s(double arrival_s, ShortCost leg) const {
    return arrival_s - factors_.drive_before_s(arrival_s, leg.duration_s());
  }

 private:
  // Each is eight bytes wide, as a lane is.
  TwoFactors factors_;
  double until_s_, has_destination_, earliest_s_, latest_s_, arrive_by_s_, max_wait_s_;
  double max_driving_s_[2];  // under each factor
  ShortCost detour_, whole_drive_, solo_;
};

// Rows of a struct whose members are each eight bytes wide, stored by column.
template <class Row, size_t kRows>
class Columns {
 public:
  [[gnu::always_inline]] void set(size_t row, const Row& value) {
#pragma GCC unroll 32
    for (size_t i = 0; i < kCount; ++i)
      __builtin_memcpy(&words_[i][row], reinterpret_cast<const char*>(&value) + 8 * i, 8);
  }
  [[gnu::always_inline]] Row operator[](size_t row) const {
    Row value;
#pragma GCC unroll 32
    for (size_t i = 0; i < kCount; ++i)
      __builtin_memcpy(reinterpret_cast<char*>(&value) + 8 * i, &words_[i][row], 8);
    return value;
  }

 private:
  static constexpr size_t kCount = sizeof(Row) / 8;

  alignas(64) uint64_t words_[kCount][kRows] = {};
};

// It adds the pairs that are plainly feasible to the matches, and leaves the others *undecided*,
// for `best_insertion`. Nothing else may be added to the matches until it has finished.
class OnlyRiderBatch {
 public:
  using Pair = std::pair<const Trip*, const Order*>;
  static constexpr size_t kRows = 64;
  static constexpr Index kAnyDirection = kNone;

  struct Inputs {
    Columns<EmptyCar, kRows> cars;
    Columns<Rider<ShortCost>, kRows> riders;
    Columns<RiderLegs<ShortCost>, kRows> legs;
  };

  void start(FeasibleMatches& matches) {
    matches_ = &matches, count_ = 0;
    undecided_.clear();
  }
  // Says whether the order's only candidates, if any, are the two directions of a door.
  static bool suits(const Ride& ride) { return ride.has_candidates == (ride.two_way_ends > 0); }

  // Sets the car of all the pairs from now on, or of the next one.
  void set_all_cars(const EmptyCar& car) {
    for (size_t row = 0; row < kRows; ++row) inputs_.cars.set(row, car);
  }
  void set_next_car(const EmptyCar& car) { inputs_.cars.set(count_, car); }

  // The pair has passed `first_obstacle_of_pair`, and has the seats. `leg` is the trip's own.
  // `drive(end, direction)` gives the drive to the pickup, or on from the drop-off. The direction
  // is kAnyDirection at an end that has no two.
  template <class Drive>
  [[gnu::always_inline]] void add(const Listing& item, const Trip* trip, const Ride& ride,
                                  const RideLimits& limits, Budget budget, Cost leg,
                                  Drive&& drive) {
    MatchTable::Keys keys{&item, trip, ride.order, ride.dropoff_cell, 0, 1, {0, 0}};
    const auto first = [&](End end) {
      if (end == kDropoff && !budget.has_destination) return Cost();
      return drive(end, ride.two_way_ends >> end & 1 ? 0 : kAnyDirection);
    };
    Cost to_pickup = first(kPickup), on_board = ride.direct, onward = first(kDropoff);
    if (ride.two_way_ends) {
      const auto second = [&](End end) {
        if (!(ride.two_way_ends >> end & 1)) return Cost::unreachable();
        return end == kDropoff && !budget.has_destination ? Cost() : drive(end, 1);
      };
      const Cost to[] = {to_pickup, second(kPickup)}, from[] = {onward, second(kDropoff)};
      const auto [i, j] = best_directions(to, ride.order->directed_rides, from);
      keys.stops[kPickup] = i, keys.stops[kDropoff] = j;
      to_pickup = to[i], on_board = ride.order->directed_rides[i][j], onward = from[j];
    }
    const Cost added = to_pickup + on_board + onward - leg;
    if (!added.reachable()) return leave_undecided(keys.trip, keys.order);
    if (budget.is_exceeded_by(to_pickup, added)) {
      // With no destination only the drive to the pickup counts, which may be shorter the other
      // way.
      const bool has_other_way = !budget.has_destination && ride.two_way_ends >> kPickup & 1;
      if (has_other_way) return leave_undecided(keys.trip, keys.order);
      return matches_->count(budget.reason());
    }
    matches_->table.push_back(keys);
    inputs_.riders.set(count_, Rider<ShortCost>::of(ride, {ride.direct}, limits));
    inputs_.legs.set(count_, {{to_pickup}, {on_board}, {onward}, {added}});
    if (++count_ == kRows) decide();
  }
  void leave_undecided(const Trip* trip, const Order* order) {
    undecided_.emplace_back(trip, order);
  }

  // Gives the undecided pairs.
  const Vector<Pair>& finish() { return decide(), undecided_; }

 private:
  // Gives the pair that CandidateSearch would try first: that which drives least, and of equals the
  // earlier pickup, and then the earlier drop-off.
  static std::pair<Index, Index> best_directions(const Cost (&to)[2], const Cost (&rides)[2][2],
                                                 const Cost (&from)[2]) {
    const Index first_i = to[1] < to[0], first_j = from[0] < from[1];
    Cost least_driving = Cost::unreachable();
    Index best = 0;
    for (Index n = 0; n < 4; ++n) {
      const Index i = first_i ^ n / 2, j = first_j ^ n % 2;
      const Cost driving = to[i] + rides[i][j] + from[j];
      best = driving < least_driving ? 2 * i + j : best;
      least_driving = least(least_driving, driving);
    }
    return {best / 2, best % 2};
  }
  void decide();

  Inputs inputs_;
  size_t count_ = 0;
  FeasibleMatches* matches_ = nullptr;
  Vector<Pair> undecided_;
};

}  // namespace shunlu
