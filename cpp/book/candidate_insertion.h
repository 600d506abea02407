// The best insertion of an order that has candidate stops: over every pair of gaps and every pair
// of candidates. Each pair that it tries goes through `try_insertion`, as a door's does.
#pragma once

#include "book/insertion.h"

namespace shunlu {

// What the roads between one trip and one order's candidates cost.
class CandidateRoads {
 public:
  // For each of the end's first `count` candidates: the drive from the gap's start (kOut), or to
  // its end (kIn). It says whether dominance among them holds, as it does unless the trip's place
  // lies right among them.
  virtual bool fill(size_t gap, Side side, End end, size_t count, Cost* costs) = 0;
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
  std::variant<Match, Reason> best_insertion(const Itinerary& base, const Ride& ride,
                                             CandidateRoads& roads,
                                             const OfferedStops* offered = nullptr);
  // Lists the violations of the insertion that has the fewest, among those at the doors and those
  // that drive least.
  Vector<Obstacle> explain(const Itinerary& base, const Ride& ride, CandidateRoads& roads,
                           const OfferedStops* offered);

 private:
  // One end's stop in one gap. Both costs are lower bounds on its share of an insertion's.
  struct Option {
    Cost driving, objective;
    uint32_t index;  // one past the candidates is the trip's own stop
    uint16_t walk_dm, group;
  };
  // An end's options in one gap, of which the two named are the least.
  struct Options {
    Option* items;
    size_t count;
    Cost driving, objective;

    Option* begin() const { return items; }
    Option* end() const { return items + count; }
    template <class Test>
    Options kept(Option* into, Test&& keeps) const;
  };
  struct Pair {
    Cost objective;
    const Option *pickup, *dropoff;
  };
  // Where the stops go. In one gap, either may have to be the trip's own stop.
  struct Gaps {
    size_t pickup, dropoff;
    bool shares_pickup = false, shares_dropoff = false;

    bool has_own_ride() const { return pickup == dropoff && !shares_pickup && !shares_dropoff; }
  };

  void start(const Itinerary& base, const Ride& ride, CandidateRoads& roads,
             const OfferedStops* offered);
  template <class Visitor>
  void for_each_gaps(Visitor&& on);
  const Cost* legs(size_t gap, Side side, End end);
  LiveCost leg_of(size_t gap, Side side, End end, const Option& option);
  int shared_walk_dm(size_t gap, End end);
  Options options_of(Gaps gaps, End end);
  Options list_options(size_t gap, End end, bool has_own_ride, Option* items);
  Options keep_offered(size_t gap, End end, Options options);
  Options keep_in_time(size_t gap, Options pickups, Cost least_dropoff);
  Cost objective_of(Gaps gaps, const Option& pickup, const Option& dropoff) const;
  bool precedes(Gaps gaps, const Pair& a, const Pair& b);
  std::optional<Pair> best_pair(Gaps gaps, Options pickups, Options dropoffs);
  bool search_essential_stops();
  void search(Gaps gaps);
  bool is_worth_trying(const Options (&all)[2]);
  void search_all_pairs(Gaps gaps, Options pickups, Options dropoffs);
  bool take_if_feasible(Gaps gaps, const Pair& pair);

  std::pair<double, double> window_at_stop(int walk_dm) const;
  Insertion insertion_of(Gaps gaps, const Option& pickup, const Option& dropoff);
  Ride ride_of(const Option& pickup, const Option& dropoff) const;
  bool walks_too_far(const Option& pickup, const Option& dropoff) const {
    return pickup.walk_dm + dropoff.walk_dm > stops_->max_both_walks_dm;
  }
  void reject(Reason reason) { furthest_ = std::max(furthest_, reason); }

  const Itinerary* base_;
  const Ride* ride_;
  const CandidateStops* stops_;
  CandidateRoads* roads_;
  const OfferedStops* offered_;
  double walk_ms_per_dm_;
  Cost sharing_credit_, too_far_;
  // Legs by gap, side and end, and options by gap, kind of ride and end. Each is made on first use.
  std::bitset<4 * (kMaxStops + 1)> has_legs_, has_options_;
  std::array<Options, 4 * (kMaxStops + 1)> options_;
  size_t counts_[2], stride_;  // the candidates that are in play, by end
  bool has_dominance_;
  Vector<Cost> legs_;
  Vector<Option> option_items_, kept_items_;
  Vector<Pair> pairs_;
  std::optional<Match> best_;
  Cost least_objective_;
  Reason furthest_;
};

}  // namespace shunlu
