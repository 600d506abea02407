#include "assign/plan_tree.h"

namespace shunlu {
namespace {

constexpr int kFirstSlotBits = 4;

}  // namespace

void PlanTree::clear() {
  nodes_ = Vector<Step>{{{}, kNone, kNone, 0, true}};
  edges_ = Vector<Edge>(1 << kFirstSlotBits);
  edge_count_ = 0;
  shift_ = 64 - kFirstSlotBits;
  planned_ = kNone;
  visited_until_ = 0;
}

PlanTree::Node PlanTree::node_of(const Riders& riders, Inserter& inserter) {
  Node node = kRoot;
  for (const Index order : riders)
    if (const Node next = child(node, order, inserter); next != kNone) node = next;
  return node;
}

Riders PlanTree::riders(Node node) const {
  Riders found;
  for (; node != kRoot; node = nodes_[node].parent) found.push_back(nodes_[node].order);
  std::reverse(found.orders.begin(), found.orders.begin() + found.count);
  return found;
}

Plan& PlanTree::plan(Node node) {
  if (!plan_) plan_ = std::make_unique<Plan>();
  if (node == planned_) return *plan_;
  if (node == kRoot) {
    plan_->reset(problem_.trip(trip_), problem_.now_s());
  } else {
    const Step& step = nodes_[node];
    WeightedOrders& orders = problem_.orders_for(trip_);
    plan(step.parent)
        .add(*orders.entries[step.order].order, step.placement, INFINITY, &orders.labels);
  }
  planned_ = node;
  return *plan_;
}

PlanTree::Node PlanTree::insert(Node node, Index order, Inserter& inserter) {
  // More riders hardly ever make room for one that the plan before had none for.
  // The root knows less than recall, which has paired the two.
  for (Node before = node; before != kRoot && (before = nodes_[before].parent) != kRoot;)
    if (const Edge& edge = edges_[slot_of(before, order)]; edge.parent != kNone) {
      if (edge.child == kNone) return kNone;
      break;
    }

  const auto outcome = inserter.best_insertion(plan(node), problem_.orders_for(trip_), order);
  if (const Match* const match = std::get_if<Match>(&outcome)) {
    nodes_.push_back(
        {Placement::of(*match), node, order, nodes_[node].added_s + match->detour_s, false});
    return static_cast<Node>(nodes_.size() - 1);
  }
  const bool may_fit_later =
      std::get<Reason>(outcome) > Reason::kDetourTooLong || !problem_.trip(trip_).has_destination();
  return may_fit_later ? kNotYet : kNone;
}

PlanTree::Node PlanTree::add_child(Node node, Index order, Inserter& inserter) {
  const Node added = insert(node, order, inserter);
  if (2 * ++edge_count_ > edges_.size()) {
    --shift_;
    for (const Edge& edge : std::exchange(edges_, Vector<Edge>(2 * edges_.size())))
      if (edge.parent != kNone) edges_[slot_of(edge.parent, edge.order)] = edge;
  }
  edges_[slot_of(node, order)] = {node, order, added};
  return added;
}

}  // namespace shunlu
