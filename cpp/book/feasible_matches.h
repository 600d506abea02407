#pragma once

#include <algorithm>
#include <chrono>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "book/deadline.h"
#include "book/insertion.h"

namespace shunlu {

enum class Stage { kOneToMany, kRecall, kInsertion, kShortlist };
inline constexpr std::array kStageNames{"reach", "recall", "insertion", "shortlist"};

// Every feasible match of a query, and how many other items each constraint rejected.
struct FeasibleMatches {
  Vector<Match> rows;
  Vector<const Listing*> items;
  // For a filter to choose among: the same with all feasible days. Empty if no item has several.
  Vector<Match> rows_of_all_days;
  Vector<const Listing*> items_of_all_days;
  Vector<std::shared_ptr<const void>> pins;  // keep the items alive through later writes
  std::array<size_t, kReasonNames.size()> rejected{};
  bool may_repeat = false;
  std::array<double, kStageNames.size()> stage_s{};
  std::chrono::steady_clock::time_point last_lap = std::chrono::steady_clock::now();

  void lap(Stage stage) {
    const auto now = std::chrono::steady_clock::now();
    stage_s[static_cast<size_t>(stage)] += std::chrono::duration<double>(now - last_lap).count();
    last_lap = now;
  }

  void count(Reason reason, size_t n = 1) { rejected[static_cast<size_t>(reason)] += n; }

  // Ends a search among `total` ids. Of those that nothing has counted, up to `elsewhere_count`
  // were too far away, and the others never in time. A regular route is counted on each day that
  // was tried, so there can be more counts than ids.
  void finish(size_t total, size_t elsewhere_count = 0) {
    if (may_repeat) keep_first_of_each_id();
    const size_t counted = std::accumulate(rejected.begin(), rejected.end(), rows.size());
    const size_t uncounted = total - std::min(total, counted);
    count(Reason::kOutsideArea, std::min(uncounted, elsewhere_count));
    count(Reason::kOutsideTime, uncounted - std::min(uncounted, elsewhere_count));
  }

  size_t size() const { return rows.size(); }

  void reserve_more(size_t n) {
    if (size() + n <= rows.capacity()) return;
    // At least twice as much, or each of a query's days would copy the rows of all before it.
    rows.reserve(std::max(size() + n, 2 * size()));
    items.reserve(rows.capacity());
  }

  void add(const Listing& item, const Trip& trip, const Ride& ride,
           const std::variant<Match, Reason>& outcome) {
    if (const Match* match = std::get_if<Match>(&outcome)) {
      may_repeat |= trip.is_regular || ride.is_regular;
      prefetch_ahead(rows.data() + rows.size());
      rows.push_back(*match);
      items.push_back(&item);
    } else {
      count(std::get<Reason>(outcome));
    }
  }

  // A regular route can be feasible on several days. The first day counts.
  void keep_first_of_each_id() {
    std::unordered_map<std::string_view, size_t> kept_at;
    Vector<size_t> firsts;
    for (size_t i = 0; i < size(); ++i) {
      check_deadline_at_step(i);
      const auto [kept, is_new] = kept_at.try_emplace(items[i]->id, firsts.size());
      if (is_new) firsts.push_back(i);
      size_t& first = firsts[kept->second];
      if (rows[i].pickup_time_s < rows[first].pickup_time_s) first = i;
    }
    if (firsts.size() == size()) return;
    rows_of_all_days = std::exchange(rows, {});
    items_of_all_days = std::exchange(items, {});
    reserve_more(firsts.size());
    for (const size_t first : firsts) {
      rows.push_back(rows_of_all_days[first]);
      items.push_back(items_of_all_days[first]);
    }
  }
};

}  // namespace shunlu
