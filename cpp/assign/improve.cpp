#include "assign/improve.h"

#include "assign/decomposition.h"
#include "parallel.h"

namespace shunlu {
namespace {

// A small problem gains nothing from more, and is answered before its time limit.
constexpr size_t kMaxStepsAPair = 1000;
// A round has this many steps for each trip. Then the problem is decomposed anew.
constexpr size_t kRoundStepsATrip = 4;
// In mean detours of the start: what one more rider is worth.
constexpr double kRiderWorth = 20;
// In riders.
constexpr double kFirstTemperature = 0.15, kLastTemperature = 0.005;

SearchState state_of(const Problem& problem, const Solution& start, size_t threads) {
  SearchState state{{},
                    Vector<PlanTree::Node>(problem.trip_count()),
                    Vector<Index>(problem.order_count(), kNone)};
  for (Index trip = 0; trip < problem.trip_count(); ++trip) state.trees.emplace_back(problem, trip);
  parallel_for(problem.trip_count(), threads, [&](Index trip) {
    Inserter inserter;
    PlanTree& tree = state.trees[trip];
    state.nodes[trip] = tree.node_of(start.riders[trip], inserter);
    for (const Index order : tree.riders(state.nodes[trip])) state.trips[order] = trip;
  });
  return state;
}

Solution solution_of(const SearchState& state) {
  Solution solution;
  for (size_t trip = 0; trip < state.trees.size(); ++trip) {
    const PlanTree& tree = state.trees[trip];
    solution.objective.served_count +=
        solution.riders.emplace_back(tree.riders(state.nodes[trip])).count;
    solution.objective.added_s += tree.added_s(state.nodes[trip]);
  }
  return solution;
}

void forget_large_trees(SearchState& state, size_t max_bytes) {
  Inserter inserter;
  for (size_t trip = 0; trip < state.trees.size(); ++trip) {
    PlanTree& tree = state.trees[trip];
    if (tree.bytes() <= max_bytes / state.trees.size()) continue;
    const Riders riders = tree.riders(state.nodes[trip]);
    tree.clear();
    state.nodes[trip] = tree.node_of(riders, inserter);
  }
}

// A trip with no destination depends on this, so each of its new plans has a turn. Other plans
// rarely gain a pair, so a round takes only one.
void recall_for_new_plans(const Problem& problem, PairGraph& pairs, SearchState& state,
                          const SearchBudget& budget, Random& random) {
  const Index drawn = random.below(problem.trip_count());
  Vector<std::pair<Index, PlanTree::Node>> plans;
  for (Index trip = 0; trip < problem.trip_count(); ++trip) {
    PlanTree& tree = state.trees[trip];
    if (!problem.trip(trip).has_destination() && tree.visit(state.nodes[trip])) {
      plans.emplace_back(trip, state.nodes[trip]);
    } else if (const PlanTree::Node node = trip == drawn ? tree.visit_next() : kNone;
               node != kNone) {
      plans.emplace_back(trip, node);
    }
  }
  Vector<Vector<Index>> found(plans.size());
  parallel_for(plans.size(), budget.threads, [&](size_t i) {
    const auto [trip, node] = plans[i];
    if (!budget.limit.has_passed())
      found[i] = problem.recall(trip, state.trees[trip].plan(node).trip());
  });
  for (size_t i = 0; i < plans.size(); ++i) pairs.add(plans[i].first, found[i]);
}

}  // namespace

Solution improve(const Problem& problem, PairGraph& pairs, const Solution& start,
                 const SearchBudget& budget, size_t& step_count) {
  SearchState state = state_of(problem, start, budget.threads);
  Solution best = solution_of(state);
  const double mean_detour_s = (start.objective.added_s + 60) / (start.objective.served_count + 1);
  const double rider_worth_s = kRiderWorth * std::max(mean_detour_s, 60.0);
  Random random(budget.seed);

  for (;;) {
    const size_t steps = budget.steps.value_or(kMaxStepsAPair * pairs.size());
    if (pairs.size() == 0 || step_count >= steps || budget.limit.has_passed()) return best;
    const double progress =
        std::max(1.0 * step_count / steps, budget.steps ? 0 : budget.limit.used_share());
    const double temperature =
        kFirstTemperature * std::pow(kLastTemperature / kFirstTemperature, progress);

    const Vector<Subproblem> parts = decompose(problem, pairs, state, random);
    const size_t most = (steps - step_count - 1) / parts.size() + 1;
    const uint64_t seed = random.next();
    std::atomic<size_t> taken = 0;
    parallel_for(parts.size(), budget.threads, [&](size_t i) {
      taken +=
          ruin_and_recreate(parts[i], pairs, state, {rider_worth_s, rider_worth_s * temperature},
                            std::min(kRoundStepsATrip * parts[i].trips.size(), most),
                            Random(Random(seed + i).next()), budget.limit);
    });
    step_count += taken;
    if (Solution now = solution_of(state); now.objective.beats(best.objective))
      best = std::move(now);
    forget_large_trees(state, budget.max_tree_bytes);
    recall_for_new_plans(problem, pairs, state, budget, random);
  }
}

}  // namespace shunlu
