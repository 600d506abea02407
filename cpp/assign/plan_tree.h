// Memoises one trip's insertions, since a local search tries the same few again and again.
#pragma once

#include "assign/inserter.h"

namespace shunlu {

// A trip's new riders, in the order of their insertion.
struct Riders {
  const Index* begin() const { return orders.data(); }
  const Index* end() const { return begin() + count; }
  void push_back(Index order) { orders[count++] = order; }

  std::array<Index, kMaxStops / 2> orders;
  Index count = 0;
};

// A node is a plan. The root is the trip as it stands, and a child has one more rider, at the best
// insertion.
class PlanTree {
 public:
  using Node = Index;
  static constexpr Node kRoot = 0;

  PlanTree(const Problem& problem, Index trip) : problem_(problem), trip_(trip) { clear(); }

  // It is kNone if the order does not fit.
  Node child(Node node, Index order, Inserter& inserter) {
    const Edge& edge = edges_[slot_of(node, order)];
    const Node found = edge.parent == kNone ? add_child(node, order, inserter) : edge.child;
    return found < kNotYet ? found : kNone;
  }
  // The plan of those riders, without any that do not fit.
  Node node_of(const Riders& riders, Inserter& inserter);

  Riders riders(Node node) const;
  float added_s(Node node) const { return nodes_[node].added_s; }
  // It lasts until the next call.
  Plan& plan(Node node);

  // Says whether this is the first time that it is asked about the node.
  bool visit(Node node) { return !std::exchange(nodes_[node].is_visited, true); }
  // Visits the oldest node that has had no visit, and gives it, or kNone.
  Node visit_next() {
    while (visited_until_ < nodes_.size())
      if (visit(visited_until_++)) return visited_until_ - 1;
    return kNone;
  }

  size_t bytes() const { return edges_.size() * sizeof(Edge) + nodes_.capacity() * sizeof(Step); }
  void clear();

 private:
  // In place of a child: the order does not fit, but may once other riders have joined.
  static constexpr Node kNotYet = kNone - 1;

  struct Step {
    Placement placement;
    Node parent;
    Index order;
    float added_s;
    bool is_visited;
  };
  struct Edge {
    Node parent = kNone;
    Index order = 0;
    Node child = 0;
  };

  // The edge's slot, or the empty one that it would take.
  size_t slot_of(Node node, Index order) const {
    for (size_t slot = ((uint64_t{node} << 32 | order) * 0x9E3779B97F4A7C15) >> shift_;;) {
      const Edge& edge = edges_[slot];
      if (edge.parent == kNone || (edge.parent == node && edge.order == order)) return slot;
      slot = (slot + 1) & (edges_.size() - 1);
    }
  }
  Node add_child(Node node, Index order, Inserter& inserter);
  Node insert(Node node, Index order, Inserter& inserter);

  const Problem& problem_;
  Index trip_;
  Vector<Step> nodes_;
  Vector<Edge> edges_;  // a hash table, at most half full
  size_t edge_count_;
  int shift_;
  std::unique_ptr<Plan> plan_;
  Node planned_, visited_until_;
};

}  // namespace shunlu
