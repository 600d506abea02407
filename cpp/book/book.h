#pragma once

#include <mutex>

#include "book/feasible_matches.h"
#include "book/space_time_index.h"

namespace shunlu {

// The period in which the pickup of a match could lie.
inline Period pickup_period(const Trip& trip, double now_s) {
  return {std::max(trip.earliest_s, now_s), trip.horizon_s(now_s)};
}
inline Period pickup_period(const Order& order, double now_s) {
  return {std::max(order.earliest_s, now_s), order.latest_s};
}

// The base of both books. Any thread may write while others search, and none waits for long: a
// search holds the lock only to take a snapshot.
template <class Row, class Entry>
class Book {
 public:
  void remove(const std::string& id) {
    const auto held = lock();
    index_.remove(id);
  }

  // It holds the lock for one id at a time.
  void expire(double now_s) {
    remove_expired(now_s);
    for (bool is_more = true; is_more;) {
      const auto held = lock();
      is_more = index_.free_some();
    }
  }

  size_t size() const {
    const auto held = lock();
    return index_.id_count();
  }

  bool contains(const std::string& id) const {
    const auto held = lock();
    return index_.contains(id);
  }

 protected:
  using Snapshot = shunlu::Snapshot<Row, Entry>;
  using Candidates = typename Snapshot::Candidates;

  // A thread that locks again and again would starve one that waits, but for the turnstile.
  std::unique_lock<std::mutex> lock() const {
    const std::lock_guard next(turnstile_);
    return std::unique_lock(mutex_);
  }

  // One snapshot for all the days of a query. It keeps the items alive for `matches`.
  template <class Day>
  Snapshot start_search(const Vector<Day>& days, double now_s, FeasibleMatches& matches) const {
    Period all{INFINITY, -INFINITY};
    for (const Day& day : days) {
      const Period period = pickup_period(*day, now_s);
      all = {std::min(all.from_s, period.from_s), std::max(all.until_s, period.until_s)};
    }
    Snapshot taken = snapshot(all);
    matches.pin = taken.pin;
    matches.may_repeat = days.size() > 1;
    return taken;
  }

  mutable SpaceTimeIndex<Row, Entry> index_;

 private:
  Snapshot snapshot(Period period) const {
    const auto held = lock();
    return index_.snapshot(period);
  }

  void remove_expired(double now_s) {
    const Period past{0, now_s};
    Snapshot taken = snapshot(past);
    Vector<const std::string*> ids;
    taken.for_each_bucket(past, kAnyCell, [&](const auto& bucket) {
      for (size_t i = 0; i < bucket.rows.size(); ++i)
        if (bucket.rows[i].latest_s < now_s) ids.push_back(&id_of(bucket.entries[i]));
    });
    // The pin keeps the ids. The slots would only have to be copied.
    taken.slots.clear();
    for (const std::string* id : ids) {
      const auto held = lock();
      index_.remove(*id, now_s);
    }
  }

  mutable std::mutex turnstile_, mutex_;
};

}  // namespace shunlu
