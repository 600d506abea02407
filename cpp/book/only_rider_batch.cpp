#include "book/only_rider_batch.h"

#include "vectorized.h"

namespace shunlu {
namespace {

// Keeps only the greatest amount by which any figure passes its limit.
struct Excess {
  double greatest = -INFINITY;

  [[gnu::always_inline]] void check(Reason, double figure, double limit) {
    greatest = greater(greatest, figure - (limit + kRoundingS));
  }
};

// It rounds `count` up to whole vectors, so that every pair takes the same instructions.
[[gnu::flatten]] SHUNLU_VECTORIZED void insert_all(const OnlyRiderBatch::Inputs& inputs,
                                                   size_t count, MatchTable::Writer matches,
                                                   double* excesses) {
  for (size_t first = 0; first < count; first += MatchTable::kPadding) {
#pragma GCC ivdep
    for (size_t lane = 0; lane < MatchTable::kPadding; ++lane) {
      const size_t row = first + lane;
      const EmptyCar car = inputs.cars[row];
      const Rider<ShortCost> rider = inputs.riders[row];
      const RiderLegs<ShortCost> legs = inputs.legs[row];
      const Timing timing = time_only_rider(car, rider, legs);
      Excess excess{timing.arrival_s + 1 - car.until_s()};
      check_driving(car, legs.added, timing.approach_s, timing.factor, excess);
      check_only_riders_times(car, rider, timing, excess);
      excesses[row] = excess.greatest;
      Match match;
      measure(car, rider, legs, timing, match);
      matches.set(row, match);
    }
  }
}

}  // namespace

EmptyCar::EmptyCar(const Itinerary& base)
    : factors_(base.factors().two()),
      until_s_(base.factors().until_s()),
      has_destination_(base.has_destination()),
      earliest_s_(base.earliest_s()),
      latest_s_(base.latest_s()),
      arrive_by_s_(base.arrive_by_s()),
      max_wait_s_(base.max_wait_s()),
      max_driving_s_{base.max_driving_s(factors_.first), base.max_driving_s(factors_.second)},
      detour_{base.detour().cost()},
      whole_drive_{base.whole_drive().cost()},
      solo_{base.solo().cost()} {}

void OnlyRiderBatch::decide() {
  if (count_ == 0) return;
  MatchTable& table = matches_->table;
  const size_t first = table.size() - count_;
  double excesses[kRows];
  insert_all(inputs_, count_, table.writer(first), excesses);
  for (size_t row = std::exchange(count_, 0); row-- > 0;) {
    if (excesses[row] <= 0) continue;
    leave_undecided(table.keys(first + row).trip, table.keys(first + row).order);
    table.remove(first + row);
  }
}

}  // namespace shunlu
