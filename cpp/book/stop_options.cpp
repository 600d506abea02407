#include "book/stop_options.h"

#include <algorithm>
#include <tuple>

namespace shunlu {
namespace {

constexpr size_t kLanes = CostLanes::kCount, kMaskLanes = 64;

// The least driving, and the least numbered objective.
struct Least {
  CostLanes driving = Cost::unreachable(), objective = Cost::unreachable();

  [[gnu::always_inline]] void add(size_t first, const CostLanes& drives,
                                  const CostLanes& objectives) {
    driving = least(driving, drives);
    objective = least(objective, objectives.numbered(first));
  }
};

// A bit for each of the first 64 lanes at most in which both costs are below their limits.
SHUNLU_VECTORIZED uint64_t both_below(size_t count, const Cost* first, const Cost* second,
                                      const std::array<Cost, 2>& limits) {
  const CostLanes first_limit = limits[0], second_limit = limits[1];
  CostLanes::Mask mask;
  for (size_t i = 0; i < std::min(count, kMaskLanes); i += kLanes)
    mask.append(CostLanes::load(first + i) - first_limit,
                CostLanes::load(second + i) - second_limit);
  return mask.bits();
}

template <class Visitor>
void for_each_below(size_t count, const Cost* first, const Cost* second,
                    const std::array<Cost, 2>& limits, Visitor&& on) {
  for (size_t i = 0; i < count; i += kMaskLanes)
    for (uint64_t bits = both_below(count - i, first + i, second + i, limits); bits;
         bits &= bits - 1)
      on(i + __builtin_ctzll(bits));
}

}  // namespace

SHUNLU_VECTORIZED void StopOptions::price(const CandidateStops& stops, End end, const Cost* joining,
                                          const Cost* inner, const StopPricing& pricing,
                                          Cost* columns) {
  shared_ = stops.count(end);
  const size_t count = length_ = length(shared_);
  columns_ = columns;
  const uint16_t* const walks_dm = stops.walks_dm(end);
  const CostLanes replaced = pricing.replaced, credit = pricing.credit;
  const double ms_per_dm = pricing.walk_ms_per_dm;
  Least found;
  for (size_t i = 0; i < count; i += kLanes) {
    const CostLanes joins = CostLanes::load(joining + i);
    const CostLanes drives = joins + CostLanes::load(inner + i) - replaced;
    const CostLanes objectives = drives + CostLanes::at_rate(walks_dm + i, ms_per_dm) -
                                 credit.where_less(joins, Cost::smallest());
    drives.store(columns + i);
    objectives.store(columns + count + i);
    CostLanes::of_dm(walks_dm + i).store(columns + 2 * count + i);
    found.add(i, drives, objectives);
  }
  least_driving_ = found.driving.least_lane();
  std::tie(least_objective_, best_) = found.objective.least_numbered();
}

void StopOptions::add_shared(int walk_dm, const StopPricing& pricing) {
  driving()[shared_] = Cost();
  objective()[shared_] =
      Cost::of_ms(int64_t(walk_dm * pricing.walk_ms_per_dm + 0.5)) - pricing.credit;
  walks()[shared_] = Cost::of_dm(walk_dm);
  find_least();
}

void StopOptions::find_least() {
  Least found;
  for (size_t i = 0; i < length_; i += kLanes)
    found.add(i, CostLanes::load(driving() + i), CostLanes::load(objective() + i));
  least_driving_ = found.driving.least_lane();
  std::tie(least_objective_, best_) = found.objective.least_numbered();
}

Span<StopOption> StopOptions::select(Cost too_far, Cost most, StopOption* into) const {
  size_t count = 0;
  for_each_below(length_, driving(), objective(), {too_far, most + Cost::smallest()},
                 [&](size_t i) { into[count++] = (*this)[i]; });
  return {into, count};
}

SHUNLU_VECTORIZED Cost StopPairs::price(const CandidateStops& stops, Span<StopOption> pickups,
                                        const StopOptions& dropoffs, bool has_own_ride,
                                        Cost too_far) {
  pickups_ = pickups, dropoffs_ = &dropoffs;
  const size_t count = dropoffs.length_;
  if (objectives_.size() < pickups.size() * count) objectives_.resize(pickups.size() * count);
  const Cost *driving = dropoffs.driving(), *objective = dropoffs.objective();
  const Cost* const walks = dropoffs.walks();
  const uint16_t* const groups = stops.groups(kDropoff);
  Cost* row = objectives_.data();
  CostLanes lowest = Cost::unreachable();
  for (const StopOption& pickup : pickups) {
    const Cost* const rests =
        has_own_ride ? stops.beyond_shares(stops.groups(kPickup)[pickup.index]) : nullptr;
    const CostLanes own = pickup.objective - Cost::unreachable(), far = too_far - pickup.driving;
    const CostLanes long_walk = Cost::of_dm(stops.max_both_walks_dm + 1 - pickup.walk_dm);
    for (size_t i = 0; i < count; i += kLanes) {
      const CostLanes rest = rests ? CostLanes::gather(rests, groups + i) : Cost();
      const CostLanes objectives = (own + CostLanes::load(objective + i) + rest)
                                       .where_less(CostLanes::load(driving + i) + rest, far)
                                       .where_less(CostLanes::load(walks + i), long_walk) +
                                   Cost::unreachable();
      objectives.store(row + i);
      lowest = least(lowest, objectives);
    }
    row += count;
  }
  return lowest.least_lane();
}

Vector<StopPair>& StopPairs::select(Cost most) {
  const auto count = static_cast<uint32_t>(dropoffs_->length_);
  const Cost *const all = objectives_.data(), limit = most + Cost::smallest();
  selected_.clear();
  for_each_below(pickups_.size() * count, all, all, {limit, limit}, [&](uint32_t i) {
    selected_.push_back({all[i], pickups_[i / count], (*dropoffs_)[i % count]});
  });
  return selected_;
}

}  // namespace shunlu
