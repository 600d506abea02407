#pragma once

#include <algorithm>

#include "book/match.h"

namespace shunlu {

struct Listing;

// Matches by column, so that SIMD code can write and read their times and measures.
class MatchTable {
 public:
  // Every column may be read and written this far beyond its end.
  static constexpr size_t kPadding = 16;

  // All of a match but its times and measures, and the order or the trip that it lists.
  struct Keys {
    const Listing* item;
    const Trip* trip;
    const Order* order;
    Index dropoff_cell;
    int16_t pickup_index, dropoff_index;
    uint16_t stops[2];
  };

  // Writes the times and the measures of rows.
  class Writer {
   public:
    [[gnu::always_inline]] void set(size_t row, const Match& match) const {
      const auto* const bytes = reinterpret_cast<const char*>(&match);
#pragma GCC unroll 32
      for (size_t i = 0; i < kTimes; ++i) times_[i * stride_ + row] = read<double>(bytes, i);
#pragma GCC unroll 32
      for (size_t i = 0; i < kMeasures; ++i)
        measures_[i * stride_ + row] = read<float>(bytes + offsetof(Match, detour_s), i);
    }

   private:
    friend MatchTable;

    template <class T>
    [[gnu::always_inline]] static T read(const char* bytes, size_t i) {
      T value;
      __builtin_memcpy(&value, bytes + i * sizeof(T), sizeof(T));
      return value;
    }

    double* times_;
    float* measures_;
    size_t stride_;
  };

  size_t size() const { return keys_.size(); }
  const Keys& keys(size_t row) const { return keys_[row]; }
  const Listing& item(size_t row) const { return *keys_[row].item; }
  // `measure` is a position in kMeasureNames.
  Span<float> column(size_t measure) const {
    return {measures_.data() + measure * stride_, size()};
  }
  Span<float> column(float Match::* measure) const {
    return column(position_of(measure, &Match::detour_s));
  }
  Span<double> column(double Match::* time) const {
    return {times_.data() + position_of(time, &Match::departure_time_s) * stride_, size()};
  }
  Match operator[](size_t row) const;

  void reserve_more(size_t count) {
    if (size() + count + kPadding > stride_) grow(count);
  }
  void push_back(const Match& match, const Listing& item) {
    push_back({&item,
               match.trip,
               match.order,
               match.dropoff_cell,
               match.pickup_index,
               match.dropoff_index,
               {match.stops[0], match.stops[1]}});
    writer(size() - 1).set(0, match);
  }
  // Adds a row whose times and measures are yet to be written.
  void push_back(const Keys& keys) {
    reserve_more(1);
    keys_.push_back(keys);
  }
  // Its rows count from `first`. It lasts until a row is added.
  Writer writer(size_t first) {
    Writer made;
    made.times_ = times_.data() + first, made.measures_ = measures_.data() + first;
    made.stride_ = stride_;
    return made;
  }
  // The last row takes its place.
  void remove(size_t row);

 private:
  static constexpr size_t kTimes = offsetof(Match, detour_s) / sizeof(double);
  static constexpr size_t kMeasures = kMeasureNames.size();

  template <class T>
  static size_t position_of(T Match::* field, T Match::* first) {
    static constexpr Match kAny{};
    const auto address = [](T Match::* of) { return reinterpret_cast<uintptr_t>(&(kAny.*of)); };
    return (address(field) - address(first)) / sizeof(T);
  }
  void grow(size_t count);

  size_t stride_ = 0;
  Vector<Keys> keys_;
  Vector<double> times_;
  Vector<float> measures_;
};

}  // namespace shunlu
