#pragma once

#include <algorithm>
#include <chrono>
#include <numeric>
#include <unordered_set>

#include "book/insertion.h"

namespace shunlu {

enum class Stage { kRecall, kReach, kBound, kInsertion };
inline constexpr std::array kStageNames{"recall", "reach", "bound", "insertion"};

// Everything that fits a query, and how many of the rest fell at each test.
struct Fits {
  Vector<Fit> rows;
  // They share ownership of their items, so the result outlives later writes.
  Vector<std::shared_ptr<const std::string>> ids;
  std::array<size_t, kReasonNames.size()> fallen{};
  bool may_repeat = false;
  std::array<double, kStageNames.size()> stage_s{};
  std::chrono::steady_clock::time_point last_lap = std::chrono::steady_clock::now();

  void lap(Stage stage) {
    const auto now = std::chrono::steady_clock::now();
    stage_s[static_cast<size_t>(stage)] += std::chrono::duration<double>(now - last_lap).count();
    last_lap = now;
  }

  void count(Reason reason, size_t n = 1) { fallen[static_cast<size_t>(reason)] += n; }

  // Ends a search among `total` items. Those that nothing has counted were never in time.
  void finish(size_t total) {
    const size_t counted = std::accumulate(fallen.begin(), fallen.end(), rows.size());
    count(Reason::kOutsideTime, total - std::min(total, counted));
    if (may_repeat) keep_first_of_each_id();
  }

  void reserve_more(size_t n) {
    rows.reserve(rows.size() + n);
    ids.reserve(ids.size() + n);
  }

  // `query` is the other half of the pair.
  template <class Item, class Query>
  void add(const std::shared_ptr<Item>& item, const Query& query,
           const std::variant<Fit, Reason>& outcome) {
    if (const Fit* fit = std::get_if<Fit>(&outcome)) {
      may_repeat |= item->is_regular || query.is_regular;
      rows.push_back(*fit);
      ids.emplace_back(item, &item->id);
    } else {
      count(std::get<Reason>(outcome));
    }
  }

  // A regular route can fit on several days. The first day counts.
  void keep_first_of_each_id() {
    Vector<size_t> by_time(rows.size());
    std::iota(by_time.begin(), by_time.end(), 0);
    std::sort(by_time.begin(), by_time.end(),
              [&](size_t a, size_t b) { return rows[a].pickup_time_s < rows[b].pickup_time_s; });
    Fits first{{}, {}, fallen, false, stage_s};
    std::unordered_set<std::string_view> seen;
    for (const size_t i : by_time) {
      if (!seen.insert(*ids[i]).second) continue;
      first.rows.push_back(rows[i]);
      first.ids.push_back(ids[i]);
    }
    *this = std::move(first);
  }

  // The positions in `among` of its highest scores, best first and ties by id.
  Vector<int64_t> best(Span<int64_t> among, Span<float> scores, size_t limit) const {
    Vector<int64_t> order(among.size());
    std::iota(order.begin(), order.end(), 0);
    const auto before = [&](int64_t a, int64_t b) {
      return scores[a] != scores[b] ? scores[a] > scores[b] : *ids[among[a]] < *ids[among[b]];
    };
    if (limit < order.size()) {
      std::nth_element(order.begin(), order.begin() + limit, order.end(), before);
      order.resize(limit);
    }
    std::sort(order.begin(), order.end(), before);
    return order;
  }
};

}  // namespace shunlu
