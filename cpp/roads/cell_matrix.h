// The arcs of one cell as a dense matrix, on which contraction is Gaussian elimination with min
// for + and + for ×. This is the multifrontal method: no shortcut is stored before it has a weight.
#pragma once

#include "roads/map.h"

namespace shunlu {

// Its rows are the cell's own vertices and its entries, by rank. Its columns are its own vertices
// and its exits.
class CellMatrix {
 public:
  using Cliques = std::array<Span<Cost>, 2>;

  // Takes a leaf's arcs from the map, and an inner cell's from the cliques of its children.
  void assemble(const Map& map, Index cell, const Cliques& of_children);

  // Lets the rows from `first_row` on pass through the vertex, into the columns from
  // `first_column`.
  void pass_through(size_t vertex, size_t first_row, size_t first_column);

  // Copies the entries' rows of the exits' columns.
  Vector<Cost> clique() const;

  void transpose_into(CellMatrix& other) const;

  size_t own_count() const { return own_count_; }
  size_t row_count() const { return row_count_; }
  size_t column_count() const { return column_count_; }
  Cost* operator[](size_t row) { return costs_.data() + row * column_count_; }
  const Cost* operator[](size_t row) const { return costs_.data() + row * column_count_; }

 private:
  size_t own_count_ = 0, row_count_ = 0, column_count_ = 0;
  Vector<Cost> costs_;
};

// Lowers each of `costs` to `first` plus the same one of `onward`, where that is less.
void relax_row(Cost* costs, Cost first, const Cost* onward, size_t count);

}  // namespace shunlu
