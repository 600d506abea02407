#pragma once

#include <algorithm>
#include <chrono>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "book/deadline.h"
#include "book/insertion.h"
#include "book/match_table.h"

namespace shunlu {

enum class Stage { kOneToMany, kRecall, kInsertion, kShortlist };
inline constexpr std::array kStageNames{"reach", "recall", "insertion", "shortlist"};

// Every feasible match of a query, and how many other items each constraint rejected.
struct FeasibleMatches {
  MatchTable table;
  // For a filter to choose among: the same with all feasible days. Empty if no item has several.
  MatchTable all_days;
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
    const size_t counted = std::accumulate(rejected.begin(), rejected.end(), size());
    const size_t uncounted = total - std::min(total, counted);
    count(Reason::kOutsideArea, std::min(uncounted, elsewhere_count));
    count(Reason::kOutsideTime, uncounted - std::min(uncounted, elsewhere_count));
  }

  size_t size() const { return table.size(); }

  void add(const Listing& item, const Trip& trip, const Ride& ride,
           const std::variant<Match, Reason>& outcome) {
    if (const Match* match = std::get_if<Match>(&outcome)) {
      may_repeat |= trip.is_regular || ride.is_regular;
      table.push_back(*match, item);
    } else {
      count(std::get<Reason>(outcome));
    }
  }

  // A regular route can be feasible on several days. The first day counts.
  void keep_first_of_each_id() {
    const auto pickups_s = table.column(&Match::pickup_time_s);
    std::unordered_map<std::string_view, size_t> kept_at;
    Vector<size_t> firsts;
    for (size_t i = 0; i < size(); ++i) {
      check_deadline_at_step(i);
      const auto [kept, is_new] = kept_at.try_emplace(table.item(i).id, firsts.size());
      if (is_new) firsts.push_back(i);
      size_t& first = firsts[kept->second];
      if (pickups_s[i] < pickups_s[first]) first = i;
    }
    if (firsts.size() == size()) return;
    all_days = std::exchange(table, {});
    table.reserve_more(firsts.size());
    for (const size_t first : firsts) table.push_back(all_days[first], all_days.item(first));
  }
};

}  // namespace shunlu
