#include "features/window.h"

#include <algorithm>
#include <cmath>

namespace shunlu {
namespace {

// Few enough that a search which waits for them does not notice.
constexpr int kForgottenAtOnce = 500;

int64_t minute_of(double time_s) { return static_cast<int64_t>(std::floor(time_s / 60)); }

}  // namespace

void Window::add(Key key, Key member, double time_s, Figures figures) {
  const Observation observation{minute_of(time_s), figures};
  const auto [entry, is_new] = latest_.try_emplace({key, member}, observation);
  if (!is_new) {
    if (observation.minute <= entry->second.minute) return;
    count(key, entry->second, -1);
    entry->second = observation;
  }
  count(key, observation, 1);
  by_minute_[observation.minute].emplace_back(key, member);
}

void Window::count(Key key, const Observation& observation, int sign) {
  Vector<Sums>& minutes = sums_[key];
  auto sums = std::find_if(minutes.begin(), minutes.end(),
                           [&](const Sums& each) { return each.minute == observation.minute; });
  if (sums == minutes.end()) sums = minutes.insert(sums, {observation.minute});
  sums->count += sign;
  for (const size_t i : {0, 1}) {
    if (!std::isfinite(observation.figures[i])) continue;
    sums->known[i] += sign;
    sums->thousandths[i] +=
        sign * std::llround(1000.0 * std::clamp(observation.figures[i], -1e9f, 1e9f));
  }
  if (sums->count == 0) minutes.erase(sums);
  if (minutes.empty()) sums_.erase(key);
}

Window::Aggregates Window::read(Key key, double now_s) const {
  Sums all{minute_of(now_s) - minutes_};
  if (const auto found = sums_.find(key); found != sums_.end()) {
    for (const Sums& sums : found->second) {
      if (sums.minute <= all.minute) continue;
      all.count += sums.count;
      for (const size_t i : {0, 1}) {
        all.known[i] += sums.known[i];
        all.thousandths[i] += sums.thousandths[i];
      }
    }
  }
  const auto mean = [&](size_t i) {
    return all.known[i] ? static_cast<float>(all.thousandths[i] / 1000.0 / all.known[i]) : NAN;
  };
  return {static_cast<float>(all.count), mean(0), mean(1)};
}

bool Window::forget(double now_s) {
  for (int forgotten = 0; forgotten < kForgottenAtOnce; ++forgotten) {
    if (by_minute_.empty() || by_minute_.begin()->first > minute_of(now_s) - minutes_) return false;
    auto& [minute, pairs] = *by_minute_.begin();
    const auto entry = latest_.find(pairs.back());
    if (entry != latest_.end() && entry->second.minute == minute) {
      count(entry->first.first, entry->second, -1);
      latest_.erase(entry);
    }
    pairs.pop_back();
    if (pairs.empty()) by_minute_.erase(by_minute_.begin());
  }
  return true;
}

}  // namespace shunlu
