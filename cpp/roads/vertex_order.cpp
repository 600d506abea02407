#include "roads/vertex_order.h"

#include <functional>
#include <queue>

#include "roads/cell_matrix.h"

namespace shunlu {
namespace {

// It spreads contraction evenly over a cell.
constexpr double kLevelWeight = 0.1;

// Contracts a cell's own vertices. The true costs between them stand in for witness searches.
class Contractor {
 public:
  Contractor(const CellMatrix& arcs, const CellMatrix& fastest)
      : fastest_(fastest),
        has_arc_(arcs.row_count() * arcs.column_count()),
        levels_(arcs.own_count()) {
    for (size_t from = 0; from < arcs.row_count(); ++from)
      for (size_t to = 0; to < arcs.column_count(); ++to)
        has_arc(from, to) = arcs[from][to].reachable() && arcs[from][to] == fastest[from][to];
  }

  // Lower is contracted sooner. It notes what contracting the vertex would remove and add.
  double priority(size_t vertex) {
    ins_.clear(), outs_.clear(), added_.clear();
    for (size_t from = 0; from < fastest_.row_count(); ++from)
      if (has_arc(from, vertex) && from != vertex) ins_.push_back(from);
    for (size_t to = 0; to < fastest_.column_count(); ++to)
      if (has_arc(vertex, to) && to != vertex) outs_.push_back(to);
    for (const size_t from : ins_)
      for (const size_t to : outs_)
        if ((from != to || !is_own(from)) && !has_arc(from, to) &&
            fastest_[from][vertex] + fastest_[vertex][to] == fastest_[from][to])
          added_.emplace_back(from, to);
    return added_.size() / (1.0 + ins_.size() + outs_.size()) + kLevelWeight * levels_[vertex];
  }

  // Must follow `priority(vertex)`.
  void contract(size_t vertex) {
    for (const auto& [from, to] : added_) has_arc(from, to) = true;
    for (const size_t from : ins_) has_arc(from, vertex) = false;
    for (const size_t to : outs_) has_arc(vertex, to) = false;
    for (const Vector<size_t>* neighbours : {&ins_, &outs_})
      for (const size_t other : *neighbours)
        if (is_own(other)) levels_[other] = std::max(levels_[other], levels_[vertex] + 1);
  }

 private:
  bool is_own(size_t rank) const { return rank < fastest_.own_count(); }
  uint8_t& has_arc(size_t from, size_t to) { return has_arc_[from * fastest_.column_count() + to]; }

  const CellMatrix& fastest_;
  Vector<uint8_t> has_arc_;
  Vector<uint32_t> levels_;
  Vector<size_t> ins_, outs_;
  Vector<std::pair<size_t, size_t>> added_;
};

Vector<Index> contraction_order(Span<Index> vertices, Contractor contractor) {
  using Queued = std::pair<double, size_t>;
  std::priority_queue<Queued, Vector<Queued>, std::greater<>> queue;
  for (size_t i = 0; i < vertices.size(); ++i) queue.emplace(contractor.priority(i), i);
  Vector<Index> order;
  while (!queue.empty()) {
    const size_t i = queue.top().second;
    queue.pop();
    // Priorities go stale as neighbours are contracted; each is renewed when its turn comes.
    if (const double priority = contractor.priority(i);
        !queue.empty() && priority > queue.top().first) {
      queue.emplace(priority, i);
    } else {
      contractor.contract(i);
      order.push_back(vertices[i]);
    }
  }
  return order;
}

}  // namespace

Vector<Vector<Index>> order_vertices(const Map& map) {
  Vector<Vector<Index>> orders(map.cells.size());
  Vector<Vector<Cost>> cliques(map.cells.size());
  CellMatrix arcs, fastest;
  for (auto cell = static_cast<Index>(map.cells.size()); cell-- > 0;) {
    CellMatrix::Cliques of_children;
    for (size_t i = 0; i < 2 && !map.is_leaf(cell); ++i)
      of_children[i] = span_of(cliques[map.children(cell)[i]]);
    arcs.assemble(map, cell, of_children);
    fastest = arcs;
    // This is the Floyd-Warshall algorithm.
    for (size_t rank = 0; rank < arcs.own_count(); ++rank) fastest.pass_through(rank, 0, 0);
    cliques[cell] = fastest.clique();
    orders[cell] = contraction_order(map.own_vertices(cell), Contractor(arcs, fastest));
  }
  return orders;
}

}  // namespace shunlu
