#include "assign/ruin_recreate.h"

namespace shunlu {
namespace {

using Node = PlanTree::Node;

constexpr size_t kMaxRuinedTrips = 3;
constexpr double kRemovalProbability = 0.85;
// A step tries no more of the orders that wait for each ruined trip.
constexpr size_t kMaxWaitingTried = 15;
// An insertion is now and then passed over, as in SISR (Christiaens and Vanden Berghe).
constexpr double kBlinkProbability = 0.05;

// Trips and orders go by their positions in the subproblem here.
class Search {
 public:
  Search(const Subproblem& part, const PairGraph& pairs, SearchState& state, Annealing annealing,
         Random random);

  bool has_pairs() const { return !seeds_.empty(); }
  void step();
  void write_back() const;

 private:
  struct Change {
    Index trip;
    Node before;
  };

  PlanTree& tree(Index trip) const { return state_.trees[part_.trips[trip]]; }
  Node child(Index trip, Index order) {
    return tree(trip).child(nodes_[trip], part_.orders[order], inserter_);
  }
  Index position_of(Index order) const { return positions_[order]; }

  void ruin(Index trip);
  void list_for_any_trip(Index order);
  // `ruined` is a position in `ruined_`.
  void list_waiting(size_t ruined);
  void recreate(Index order);
  void set_node(Index trip, Node node);
  void set_trip(Index order, Index trip);
  void undo();

  const Subproblem& part_;
  SearchState& state_;
  const Annealing annealing_;
  Random random_;
  Inserter inserter_;
  Vector<Index> positions_;  // by the problem's number of an order, or kNone
  Vector<Vector<Index>> orders_of_, trips_of_;
  Vector<Index> seeds_;  // the orders that have a trip to try
  Vector<Node> nodes_;
  Vector<Index> trips_;

  // Of the present step.
  double gain_s_;
  uint32_t step_ = 0;
  Vector<uint32_t> listed_in_step_;  // by order
  Vector<uint8_t> ruined_pairs_;     // by order: a bit for each ruined trip, or else kAnyTrip
  Vector<Index> ruined_, pool_;
  Vector<Change> changes_;
  Vector<std::pair<Index, Index>> moves_;  // an order, and its trip before
};

constexpr uint8_t kAnyTrip = UINT8_MAX;

Search::Search(const Subproblem& part, const PairGraph& pairs, SearchState& state,
               Annealing annealing, Random random)
    : part_(part),
      state_(state),
      annealing_(annealing),
      random_(random),
      positions_(state.trips.size(), kNone),
      orders_of_(part.trips.size()),
      trips_of_(part.orders.size()),
      trips_(part.orders.size(), kNone),
      listed_in_step_(part.orders.size()),
      ruined_pairs_(part.orders.size()) {
  for (Index order = 0; order < part.orders.size(); ++order) positions_[part.orders[order]] = order;
  for (Index trip = 0; trip < part.trips.size(); ++trip) {
    for (const Index each : pairs.orders_of(part.trips[trip])) {
      if (const Index order = position_of(each); order != kNone) {
        orders_of_[trip].push_back(order);
        trips_of_[order].push_back(trip);
      }
    }
    nodes_.push_back(state.nodes[part.trips[trip]]);
    for (const Index rider : tree(trip).riders(nodes_[trip])) trips_[position_of(rider)] = trip;
  }
  for (Index order = 0; order < part.orders.size(); ++order)
    if (!trips_of_[order].empty()) seeds_.push_back(order);
}

void Search::write_back() const {
  for (Index trip = 0; trip < nodes_.size(); ++trip) state_.nodes[part_.trips[trip]] = nodes_[trip];
  for (Index order = 0; order < trips_.size(); ++order)
    state_.trips[part_.orders[order]] = trips_[order] == kNone ? kNone : part_.trips[trips_[order]];
}

void Search::set_node(Index trip, Node node) {
  changes_.push_back({trip, nodes_[trip]});
  gain_s_ += tree(trip).added_s(nodes_[trip]) - tree(trip).added_s(node);
  nodes_[trip] = node;
}

void Search::set_trip(Index order, Index trip) {
  moves_.emplace_back(order, trips_[order]);
  gain_s_ += trip == kNone ? -annealing_.rider_worth_s : annealing_.rider_worth_s;
  trips_[order] = trip;
}

void Search::undo() {
  for (auto each = changes_.rbegin(); each != changes_.rend(); ++each)
    nodes_[each->trip] = each->before;
  for (auto each = moves_.rbegin(); each != moves_.rend(); ++each)
    trips_[each->first] = each->second;
}

void Search::list_for_any_trip(Index order) {
  listed_in_step_[order] = step_;
  ruined_pairs_[order] = kAnyTrip;
  pool_.push_back(order);
}

void Search::ruin(Index trip) {
  if (std::find(ruined_.begin(), ruined_.end(), trip) != ruined_.end()) return;
  ruined_.push_back(trip);
  Node node = PlanTree::kRoot;
  for (const Index rider : tree(trip).riders(nodes_[trip])) {
    const bool stays = random_.uniform() >= kRemovalProbability;
    // A rider may have fitted only with one who is now gone.
    if (const Node next = stays ? tree(trip).child(node, rider, inserter_) : kNone; next != kNone) {
      node = next;
      continue;
    }
    const Index order = position_of(rider);
    set_trip(order, kNone);
    list_for_any_trip(order);
  }
  set_node(trip, node);
}

void Search::list_waiting(size_t ruined) {
  const Vector<Index>& orders = orders_of_[ruined_[ruined]];
  size_t count = 0;
  for (size_t i = 0, at = random_.below(orders.size()); i < orders.size(); ++i, ++at) {
    const Index order = orders[at = at == orders.size() ? 0 : at];
    if (trips_[order] != kNone) continue;
    if (std::exchange(listed_in_step_[order], step_) != step_) {
      ruined_pairs_[order] = 0;
      pool_.push_back(order);
    }
    ruined_pairs_[order] |= 1 << ruined;
    if (++count == kMaxWaitingTried) break;
  }
}

void Search::recreate(Index order) {
  Index best_trip = kNone;
  Node best_node = kNone;
  float least_s = INFINITY;
  const auto consider = [&](Index trip) {
    const Node node = child(trip, order);
    if (node == kNone || random_.uniform() < kBlinkProbability) return;
    const float added_s = tree(trip).added_s(node) - tree(trip).added_s(nodes_[trip]);
    if (added_s < least_s) least_s = added_s, best_trip = trip, best_node = node;
  };
  // An order that was already waiting has been tried in the trips that are unchanged.
  if (ruined_pairs_[order] == kAnyTrip) {
    for (const Index trip : trips_of_[order]) consider(trip);
  } else {
    for (size_t i = 0; i < ruined_.size(); ++i)
      if (ruined_pairs_[order] >> i & 1) consider(ruined_[i]);
  }
  if (best_trip == kNone) return;
  set_node(best_trip, best_node);
  set_trip(order, best_trip);
}

void Search::step() {
  ++step_;
  gain_s_ = 0;
  ruined_.clear(), pool_.clear(), changes_.clear(), moves_.clear();

  const Index seed = random_.choice(seeds_);
  const bool waits = trips_[seed] == kNone;
  if (!waits) ruin(trips_[seed]);
  for (size_t count = 1 + random_.below(kMaxRuinedTrips), i = !waits; i < count; ++i)
    ruin(random_.choice(trips_of_[seed]));
  if (waits) list_for_any_trip(seed);
  for (size_t i = 0; i < ruined_.size(); ++i) list_waiting(i);
  random_.shuffle(pool_);
  for (const Index order : pool_) recreate(order);

  if (gain_s_ < annealing_.temperature_s * std::log(random_.uniform())) undo();
}

}  // namespace

size_t ruin_and_recreate(const Subproblem& part, const PairGraph& pairs, SearchState& state,
                         Annealing annealing, size_t steps, Random random, const TimeLimit& limit) {
  if (limit.has_passed()) return 0;
  Search search(part, pairs, state, annealing, random);
  if (!search.has_pairs()) return steps;
  size_t taken = 0;
  for (; taken < steps && (taken % 8 || !limit.has_passed()); ++taken) search.step();
  search.write_back();
  return taken;
}

}  // namespace shunlu
