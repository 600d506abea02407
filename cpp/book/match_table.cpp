#include "book/match_table.h"

namespace shunlu {
namespace {

template <class T>
void restride(Vector<T>& columns, size_t count, size_t rows, size_t from, size_t to) {
  Vector<T> moved(count * to);
  for (size_t i = 0; i < count; ++i) std::copy_n(columns.data() + i * from, rows, &moved[i * to]);
  columns = std::move(moved);
}

}  // namespace

Match MatchTable::operator[](size_t row) const {
  Match match;
  auto* const bytes = reinterpret_cast<char*>(&match);
  for (size_t i = 0; i < kTimes; ++i)
    std::memcpy(bytes + i * sizeof(double), &times_[i * stride_ + row], sizeof(double));
  for (size_t i = 0; i < kMeasures; ++i)
    std::memcpy(bytes + offsetof(Match, detour_s) + i * sizeof(float),
                &measures_[i * stride_ + row], sizeof(float));
  const Keys& keys = keys_[row];
  match.trip = keys.trip, match.order = keys.order, match.dropoff_cell = keys.dropoff_cell;
  match.pickup_index = keys.pickup_index, match.dropoff_index = keys.dropoff_index;
  std::copy_n(keys.stops, 2, match.stops);
  return match;
}

void MatchTable::remove(size_t row) {
  writer(row).set(0, (*this)[size() - 1]);
  keys_[row] = keys_.back();
  keys_.pop_back();
}

void MatchTable::grow(size_t count) {
  // At least twice as much, or each of a query's days would copy the rows of all before it.
  const size_t capacity = std::max(size() + count, 2 * size());
  // An odd number of cache lines keeps the columns out of each other's way in the cache.
  const size_t stride = ((capacity + kPadding) / 16 + 1) * 16 | 16;
  restride(times_, kTimes, size(), stride_, stride);
  restride(measures_, kMeasures, size(), stride_, stride);
  keys_.reserve(stride_ = stride);
}

}  // namespace shunlu
