#pragma once

#include <algorithm>
#include <chrono>
#include <numeric>
#include <unordered_set>

#include "book/insertion.h"

namespace shunlu {

enum class Stage { kReach, kRecall, kInsertion };
inline constexpr std::array kStageNames{"reach", "recall", "insertion"};

// Everything that fits a query, and how many of the rest fell at each test.
struct Fits {
  Vector<Fit> rows;
  Vector<const Listing*> items;
  std::shared_ptr<const void> pin;  // keeps the items alive through later writes to their book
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
    items.reserve(items.size() + n);
  }

  void add(const Listing& item, const Trip& trip, const Ride& ride,
           const std::variant<Fit, Reason>& outcome) {
    if (const Fit* fit = std::get_if<Fit>(&outcome)) {
      may_repeat |= trip.is_regular || ride.is_regular;
      prefetch_ahead(rows.data() + rows.size());
      rows.push_back(*fit);
      items.push_back(&item);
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
      if (!seen.insert(items[i]->id).second) continue;
      first.rows.push_back(rows[i]);
      first.items.push_back(items[i]);
    }
    *this = std::move(first);
  }
};

}  // namespace shunlu
