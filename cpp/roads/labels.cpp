#include "roads/labels.h"

#include <algorithm>
#include <tuple>

namespace shunlu {
namespace {

// Builds the labels of one direction. A vertex inherits the hubs of those just above it, less the
// ones that it reaches as fast through another hub.
class Labeller {
 public:
  explicit Labeller(const Graph& up)
      : labels(up.size()), up_(up), best_(up.size(), Cost::unreachable()) {}

  void label(Index v, const Graph& opposite_labels) {
    hubs_.clear();
    for (const Arc& arc : up_[v])
      for (const Arc& hub : labels[arc.vertex])
        if (hub.vertex != arc.vertex) offer(hub.vertex, arc.cost() + hub.cost());

    // A sweep needs only the arcs that no other way matches.
    for (const Arc& arc : up_[v])
      if (offer(arc.vertex, arc.cost()) && !is_bypassed(arc.vertex, opposite_labels))
        sweep.push_back({v, arc.vertex, arc.cost()});

    kept_.assign(1, {v, Cost()});
    for (const Index hub : hubs_)
      if (!is_bypassed(hub, opposite_labels)) kept_.emplace_back(hub, best_[hub]);
    for (const Index hub : hubs_) best_[hub] = Cost::unreachable();
    std::sort(kept_.begin(), kept_.end(),
              [](const Arc& a, const Arc& b) { return a.vertex < b.vertex; });
    labels[v] = kept_;
  }

  Graph labels;
  Vector<SweepArc> sweep;

 private:
  bool offer(Index hub, Cost cost) {
    if (best_[hub] <= cost) return false;
    if (!best_[hub].reachable()) hubs_.push_back(hub);
    best_[hub] = cost;
    return true;
  }

  bool is_bypassed(Index hub, const Graph& opposite_labels) const {
    const auto& others = opposite_labels[hub];
    return std::any_of(others.begin(), others.end(), [&](const Arc& other) {
      return best_[other.vertex] + other.cost() <= best_[hub] && other.vertex != hub;
    });
  }

  const Graph& up_;
  Vector<Cost> best_;
  Vector<Index> hubs_;
  Vector<Arc> kept_;
};

// Arcs of one level do not depend on each other, so the processor overlaps them.
Vector<SweepArc> by_level(Vector<SweepArc> sweep, size_t vertex_count) {
  Vector<Index> level(vertex_count);
  for (const SweepArc& arc : sweep)
    level[arc.lower] = std::max(level[arc.lower], level[arc.higher] + 1);
  std::sort(sweep.begin(), sweep.end(), [&](const SweepArc& a, const SweepArc& b) {
    return std::tie(level[a.lower], a.higher, a.lower) <
           std::tie(level[b.lower], b.higher, b.lower);
  });
  return sweep;
}

}  // namespace

void add_labels(const Hierarchy& hierarchy, BuiltMap& map) {
  Labeller out(hierarchy.up_out), in(hierarchy.up_in);
  for (const Index v : hierarchy.top_down) {
    out.label(v, in.labels);
    in.label(v, out.labels);
  }
  map.hubs_out = flatten(std::move(out.labels));
  map.hubs_in = flatten(std::move(in.labels));
  map.sweep_out = by_level(std::move(out.sweep), map.hubs_out.size());
  map.sweep_in = by_level(std::move(in.sweep), map.hubs_in.size());
}

}  // namespace shunlu
