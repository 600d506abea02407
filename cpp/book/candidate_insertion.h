// The best insertion of an order that has candidate stops: over every pair of gaps and every pair
// of candidates. Each pair that it tries goes through `try_insertion`, as a door's does.
#pragma once

#include "book/insertion.h"
#include "book/stop_options.h"

namespace shunlu {

// What the roads between one trip and one order's candidates cost.
class CandidateRoads {
 public:
  // For each of the end's candidates: the drive from the gap's start (kOut), or to its end (kIn).
  // The costs start as unreachable.
  virtual void fill(size_t gap, Side side, End end, Cost* costs) = 0;
  // One of those again, with its measured part. It is asked only on live speeds.
  virtual LiveCost with_measured(Cost cost, size_t gap, Side side, End end, size_t index) = 0;
  // The walk between that end's door and one of the trip's places.
  virtual int walk_dm(size_t place, End end) = 0;

 protected:
  ~CandidateRoads() = default;
};

// The stops that a booking asks for, by end.
using OfferedStops = std::array<std::optional<StopPlace>, 2>;

// It owns scratch memory.
class CandidateSearch {
 public:
  // With `bounds`, it asks the roads only about the gaps that those leave open.
  std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride,
                                             CandidateRoads& roads,
                                             const OfferedStops& offered = {},
                                             const GapBounds* bounds = nullptr);
  // Lists the violations of the insertion that has the fewest, among those at the doors and those
  // that drive least.
  Vector<Obstacle> explain(const Itinerary& base, const Ride& ride, CandidateRoads& roads,
                           const OfferedStops& offered);

 private:
  using Option = StopOption;
  using Options = Span<Option>;
  using Pair = StopPair;
  // Where the stops go. In one gap, either may have to be the trip's own stop.
  struct Gaps {
    size_t pickup, dropoff;
    bool shares_pickup = false, shares_dropoff = false;

    bool has_own_ride() const { return pickup == dropoff && !shares_pickup && !shares_dropoff; }
  };

  void start(const Itinerary& base, const Ride& ride, CandidateRoads& roads,
             const OfferedStops& offered, const GapBounds* bounds);
  void measure_shared_walks();
  template <class Visitor>
  void for_each_gaps(Visitor&& on);
  const Cost* legs(size_t gap, Side side, End end);
  LiveCost leg_of(size_t gap, Side side, End end, const Option& option);
  const StopOptions& options_of(Gaps gaps, End end);
  void list_options(size_t gap, End end, bool has_own_ride, size_t row);
  Cost* columns(size_t row) { return &columns_[row * StopOptions::kColumns * stride_]; }
  Options keep_in_time(size_t gap, Options pickups);
  Cost least_driving(Gaps gaps, End end) const;
  bool precedes(Gaps gaps, const Pair& a, const Pair& b);
  Options promising(const StopOptions& pickups, const StopOptions& dropoffs, Cost most);
  Cost price(Gaps gaps, Options pickups, const StopOptions& dropoffs);
  std::optional<Pair> best_priced_pair(Gaps gaps, Cost lowest);
  bool is_within_budget(Cost driving);
  void search(Gaps gaps);
  void search_other_pairs(Gaps gaps);
  bool take_if_feasible(Gaps gaps, const Pair& pair);

  Insertion insertion_of(Gaps gaps, const Option& pickup, const Option& dropoff);
  Ride ride_of(const Option& pickup, const Option& dropoff) const;
  void reject(Reason reason) { furthest_ = std::max(furthest_, reason); }

  static constexpr size_t kMaxRows = 4 * (kMaxStops + 1);

  const Itinerary* base_;
  const Ride* ride_;
  const CandidateStops* stops_;
  CandidateRoads* roads_;
  const OfferedStops* offered_;
  const GapBounds* bounds_;
  double walk_ms_per_dm_;
  Cost sharing_credit_, too_far_;
  // By gap and end: to the trip's stop before a pickup, or from that after a drop-off.
  std::array<std::array<int, 2>, kMaxStops + 1> shared_walks_dm_;
  // Legs by gap, side and end, and options by gap, kind of ride and end. Each is made on first use.
  std::bitset<kMaxRows> has_legs_, has_options_;
  std::array<StopOptions, kMaxRows> options_;
  StopOptions part_[2];  // by end: those with, or without, the trip's own stop
  size_t stride_;
  Vector<Cost> legs_, columns_;
  Vector<Option> selected_;
  StopPairs pairs_;
  std::optional<Match> best_;
  Cost least_objective_;
  Reason furthest_;
};

}  // namespace shunlu
