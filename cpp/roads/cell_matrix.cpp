#include "roads/cell_matrix.h"

#include "vectorized.h"

namespace shunlu {

SHUNLU_VECTORIZED void relax_row(Cost* __restrict costs, Cost first, const Cost* __restrict onward,
                                 size_t count) {
  for (size_t i = 0; i < count; ++i) costs[i] = least(costs[i], first + onward[i]);
}

void CellMatrix::assemble(const Map& map, Index cell, const Cliques& of_children) {
  own_count_ = map.cells[cell].own_count;
  row_count_ = map.cells[cell].rank_count(kIn);
  column_count_ = map.cells[cell].rank_count(kOut);
  costs_.assign(row_count_ * column_count_, Cost::unreachable());
  const auto offer = [&](size_t row, size_t column, Cost cost) {
    (*this)[row][column] = least((*this)[row][column], cost);
  };

  if (!map.is_leaf(cell)) {
    for (const size_t i : {0, 1}) {
      const Index child = map.children(cell)[i];
      const Cost* cost = of_children[i].begin();
      for (const Rank row : map.boundary_in_parent(child, kIn))
        for (const Rank column : map.boundary_in_parent(child, kOut)) offer(row, column, *cost++);
    }
    return;
  }
  const auto own = map.own_vertices(cell);
  const auto exits = map.boundary(cell, kOut), entries = map.boundary(cell, kIn);
  for (size_t row = 0; row < row_count_; ++row) {
    const Index vertex = row < own.size() ? own[row] : entries[row - own.size()];
    map.for_each_arc(vertex, [&](Index next, Cost cost) {
      if (const Location at = map.locations[next]; at.cell == cell) {
        offer(row, at.rank, cost);
      } else if (const Index* exit = std::find(exits.begin(), exits.end(), next);
                 exit != exits.end()) {
        offer(row, own.size() + (exit - exits.begin()), cost);
      }
    });
  }
}

void CellMatrix::pass_through(size_t vertex, size_t first_row, size_t first_column) {
  for (size_t row = first_row; row < row_count_; ++row)
    if (const Cost first = (*this)[row][vertex]; first.reachable() && row != vertex)
      relax_row((*this)[row] + first_column, first, (*this)[vertex] + first_column,
                column_count_ - first_column);
}

Vector<Cost> CellMatrix::clique() const {
  Vector<Cost> clique;
  clique.reserve((row_count_ - own_count_) * (column_count_ - own_count_));
  for (size_t row = own_count_; row < row_count_; ++row)
    clique.insert(clique.end(), (*this)[row] + own_count_, (*this)[row] + column_count_);
  return clique;
}

void CellMatrix::transpose_into(CellMatrix& other) const {
  other.own_count_ = own_count_;
  other.row_count_ = column_count_;
  other.column_count_ = row_count_;
  other.costs_.resize(costs_.size());
  for (size_t row = 0; row < row_count_; ++row)
    for (size_t column = 0; column < column_count_; ++column)
      other[column][row] = (*this)[row][column];
}

}  // namespace shunlu
