#include "assign/assign.h"

#include "assign/improve.h"
#include "assign/in_turn.h"
#include "assign/upper_bound.h"
#include "parallel.h"

namespace shunlu {
namespace {

// Says whether it got to the last trip in time.
bool recall_all(const Problem& problem, size_t threads, const TimeLimit& limit, PairGraph& pairs) {
  Vector<Vector<Index>> found(problem.trip_count());
  std::atomic<size_t> pair_count = 0, trip_count = 0;
  parallel_for(found.size(), threads, [&](Index trip) {
    if (limit.has_passed()) return;
    found[trip] = problem.recall(trip, problem.trip(trip));
    if ((pair_count += found[trip].size()) > kMaxPairs) throw TooManyPairs();
    ++trip_count;
  });
  for (Index trip = 0; trip < found.size(); ++trip) pairs.add(trip, std::exchange(found[trip], {}));
  return trip_count == found.size();
}

Vector<NewRider> described(const Problem& problem, Index trip, const Riders& riders,
                           double max_shift_s) {
  WeightedOrders& orders = problem.orders_for(trip);
  Vector<NewRider> made;
  Inserter inserter;
  Plan plan;
  plan.reset(problem.trip(trip), problem.now_s());
  for (const Index order : riders) {
    const Match match = std::get<Match>(inserter.best_insertion(plan, orders, order));
    made.push_back(NewRider::of(match, max_shift_s));
    plan.add(*match.order, Placement::of(match), max_shift_s, &orders.labels);
  }
  return made;
}

}  // namespace

Assignment assign(const Problem& problem, const AssignOptions& options) {
  const TimeLimit whole(options.limit_s), start(options.start_limit_s);
  Assignment result;
  PairGraph pairs(problem);
  // Booking in turn must be left some of the time.
  const bool has_all_pairs =
      recall_all(problem, options.threads, TimeLimit(options.start_limit_s / 2), pairs);
  Solution best;
  result.has_tried_all =
      book_in_turn(problem, pairs, options.max_shift_s, start, best) && has_all_pairs;
  result.in_turn_count = best.objective.served_count;

  double max_shift_s = options.max_shift_s;
  if (options.steps != 0 && !whole.has_passed()) {
    const SearchBudget budget{options.steps, TimeLimit(options.limit_s - whole.elapsed_s()),
                              options.seed, options.threads, options.max_tree_bytes};
    Solution improved = improve(problem, pairs, best, budget, result.step_count);
    if (!best.objective.beats(improved.objective))
      best = std::move(improved), max_shift_s = INFINITY;
  }
  result.pair_count = pairs.size();
  result.upper_bound = has_all_pairs ? upper_bound(problem, pairs) : problem.order_count();

  for (Index trip = 0; trip < problem.trip_count(); ++trip)
    if (best.riders[trip].count > 0) result.trips.push_back({trip, {}});
  parallel_for(result.trips.size(), options.threads, [&](size_t i) {
    auto& [trip, riders] = result.trips[i];
    riders = described(problem, trip, best.riders[trip], max_shift_s);
  });
  return result;
}

}  // namespace shunlu
