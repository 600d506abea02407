#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "arrays.h"

namespace shunlu {

// For each key, the distinct members observed in the last few whole minutes, and the means of two
// figures. Sums are integers, so a restart that folds only the recent events gets the same values.
class Window {
 public:
  using Key = uint64_t;
  using Figures = std::array<float, 2>;     // NaN where unknown
  using Aggregates = std::array<float, 3>;  // the count, and the two means

  explicit Window(int minutes) : minutes_(minutes) {}

  static Key key_of(std::string_view name) { return std::hash<std::string_view>()(name); }
  static Key key_of(int64_t number) { return number; }

  // It replaces the member's earlier observation. In one minute, the first to arrive stays.
  void add(Key key, Key member, double time_s, Figures figures);
  Aggregates read(Key key, double now_s) const;

  // Writes the first `width` values of each key's reading, in rows that are `stride` floats apart.
  template <class Keys>
  void read_rows(const Keys& keys, double now_s, float* out, size_t width, size_t stride) const {
    // Cells repeat, and a busy one has many minutes to add up.
    std::array<std::optional<std::pair<Key, Aggregates>>, 31> recent;
    for (const auto each : keys) {
      const Key key = key_of(each);
      auto& cached = recent[key % recent.size()];
      if (!cached || cached->first != key) cached.emplace(key, read(key, now_s));
      std::copy_n(cached->second.begin(), width, out);
      out += stride;
    }
  }

  // Frees some of what no reading at or after that time can see. False once there is no more.
  bool forget(double now_s);

 private:
  struct Sums {
    int64_t minute;
    int32_t count = 0;
    std::array<int32_t, 2> known{};
    std::array<int64_t, 2> thousandths{};
  };
  struct Observation {
    int64_t minute;
    Figures figures;
  };
  using Pair = std::pair<Key, Key>;
  struct PairHash {
    size_t operator()(Pair pair) const { return pair.first * 0x9e3779b97f4a7c15 + pair.second; }
  };

  void count(Key key, const Observation& observation, int sign);

  int minutes_;
  std::unordered_map<Key, Vector<Sums>> sums_;
  std::unordered_map<Pair, Observation, PairHash> latest_;
  std::map<int64_t, Vector<Pair>> by_minute_;
};

}  // namespace shunlu
