// The stops among which one end of an order can choose in one gap of a trip, in columns.
#pragma once

#include "book/candidate_stops.h"
#include "roads/cost_lanes.h"

namespace shunlu {

// Both costs are lower bounds on the stop's share of an insertion's.
struct StopOption {
  Cost driving, objective;
  uint32_t index;  // one past the candidates is the trip's own stop
  int walk_dm;
};

// What a stop's place in the trip makes of its two costs.
struct StopPricing {
  Cost replaced;  // the leg that the stop answers for
  Cost credit;    // for a stop that needs no drive from the trip, or to it
  double walk_ms_per_dm;
};

// It is a view of scratch memory. An option that is not there has unreachable costs.
class StopOptions {
 public:
  static constexpr size_t kColumns = 3;
  // The length of a column: the candidates and the trip's own stop, in whole CostLanes.
  static size_t length(size_t count) { return CostLanes::padded(count + 1); }

  // `joining` is the drive between the trip and each stop, and is unreachable beyond them. `inner`
  // is that on the stop's other side.
  void price(const CandidateStops& stops, End end, const Cost* joining, const Cost* inner,
             const StopPricing& pricing, Cost* columns);
  void add_shared(int walk_dm, const StopPricing& pricing);

  // A copy, in those columns, with only the options for whose index `keeps` is true.
  template <class Test>
  StopOptions kept(Cost* columns, Test&& keeps) const {
    StopOptions copy = *this;
    copy.columns_ = columns;
    for (size_t i = 0; i < length_; ++i) {
      const bool is_kept = i <= shared_ && driving()[i].reachable() && keeps(i);
      copy.driving()[i] = is_kept ? driving()[i] : Cost::unreachable();
      copy.objective()[i] = is_kept ? objective()[i] : Cost::unreachable();
      copy.walks()[i] = walks()[i];
    }
    copy.find_least();
    return copy;
  }

  StopOption operator[](size_t i) const {
    return {driving()[i], objective()[i], static_cast<uint32_t>(i),
            static_cast<int>(walks()[i].distance_dm())};
  }
  // No option is below these.
  Cost least_driving() const { return least_driving_; }
  Cost least_objective() const { return least_objective_; }
  // Gives an option whose objective is within a millisecond of the least.
  StopOption best() const { return (*this)[best_]; }

  // Lists those that drive less than `too_far`, and whose objective is at most `most`.
  Span<StopOption> select(Cost too_far, Cost most, StopOption* into) const;

 private:
  friend class StopPairs;

  Cost* driving() const { return columns_; }
  Cost* objective() const { return columns_ + length_; }
  Cost* walks() const { return columns_ + 2 * length_; }
  void find_least();

  Cost* columns_;
  size_t length_, shared_, best_;
  Cost least_driving_, least_objective_;
};

struct StopPair {
  Cost objective;
  StopOption pickup, dropoff;
};

// The objectives of some pickups with every drop-off. It owns scratch memory.
class StopPairs {
 public:
  // Gives the least objective of a pair that drives less than `too_far`, and does not walk too far.
  // With `has_own_ride`, the drive between the two stops is the order's own.
  Cost price(const CandidateStops& stops, Span<StopOption> pickups, const StopOptions& dropoffs,
             bool has_own_ride, Cost too_far);
  // Lists those of these pairs whose objective is at most `most`.
  Vector<StopPair>& select(Cost most);

 private:
  Span<StopOption> pickups_;
  const StopOptions* dropoffs_;
  Vector<Cost> objectives_;
  Vector<StopPair> selected_;
};

}  // namespace shunlu
