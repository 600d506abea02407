#pragma once

#include <algorithm>
#include <chrono>
#include <numeric>
#include <unordered_set>

#include "book/insertion.h"
#include "book/top.h"

namespace shunlu {

enum class Stage { kReach, kRecall, kInsertion };
inline constexpr std::array kStageNames{"reach", "recall", "insertion"};

// Everything that fits a query, and how many of the rest fell at each test.
struct Fits {
  Vector<Fit> rows;
  Vector<const std::string*> ids;
  std::shared_ptr<const void> pin;  // keeps the ids alive through later writes to their book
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

  // Ends a search among `total` ids. Those that nothing has counted were never in time. A regular
  // route is counted on each day that was tried, so there can be more counts than ids.
  void finish(size_t total) {
    if (may_repeat) keep_first_of_each_id();
    const size_t counted = std::accumulate(fallen.begin(), fallen.end(), rows.size());
    count(Reason::kOutsideTime, total - std::min(total, counted));
  }

  void reserve_more(size_t n) {
    rows.reserve(rows.size() + n);
    ids.reserve(ids.size() + n);
  }

  void add(const std::string& id, const Trip& trip, const Ride& ride,
           const std::variant<Fit, Reason>& outcome) {
    if (const Fit* fit = std::get_if<Fit>(&outcome)) {
      may_repeat |= trip.is_regular || ride.is_regular;
      rows.push_back(*fit);
      ids.push_back(&id);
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
    Fits first{{}, {}, pin, fallen, false, stage_s};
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
    const auto before = [&](int64_t a, int64_t b) {
      return scores[a] != scores[b] ? scores[a] > scores[b] : *ids[among[a]] < *ids[among[b]];
    };
    Vector<int64_t> order = top(
        scores.size(), limit, [&](size_t i) { return scores[i]; },
        [&](size_t i) -> auto& { return *ids[among[i]]; });
    std::sort(order.begin(), order.end(), before);
    return order;
  }

  // The least detours, and then the highest scores until there are `size`, in no order.
  Vector<int64_t> shortlist(Span<float> scores, size_t size, size_t least_detours) const {
    const auto id = [&](size_t i) -> auto& { return *ids[i]; };
    Vector<float> raised(scores.begin(), scores.end());
    for (const int64_t i :
         top(rows.size(), least_detours, [&](size_t i) { return -rows[i].detour_s; }, id))
      raised[i] = INFINITY;
    return top(rows.size(), size, [&](size_t i) { return raised[i]; }, id);
  }
};

}  // namespace shunlu
