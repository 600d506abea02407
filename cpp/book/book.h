#pragma once

#include <mutex>

#include "book/feasible_matches.h"
#include "book/space_time_index.h"

namespace shunlu {

// How far an order's pickup can be from its door, and how much later.
struct Spread {
  double distance_m = 0, walk_s = 0;

  static Spread of(const Order& order) {
    const CandidateStops* const stops = order.candidates.get();
    return stops ? Spread{stops->spread_m, stops->walk_s(stops->max_walk_dm[kPickup])} : Spread();
  }
  Spread joined(Spread other) const {
    return {std::max(distance_m, other.distance_m), std::max(walk_s, other.walk_s)};
  }
  bool operator==(Spread other) const {
    return distance_m == other.distance_m && walk_s == other.walk_s;
  }
  Period at_doors(Period at_stops) const { return {at_stops.from_s - walk_s, at_stops.until_s}; }
};

// A rider who walks reaches the stop after the window has ended at the door.
inline double last_pickup_s(const Order& order) {
  return order.latest_s + Spread::of(order).walk_s;
}

// The period in which the pickup of a match could lie.
inline Period pickup_period(const Trip& trip, double now_s) {
  return {std::max(trip.earliest_s, now_s), trip.horizon_s(now_s)};
}
inline Period pickup_period(const Order& order, double now_s) {
  return {std::max(order.earliest_s, now_s), last_pickup_s(order)};
}

template <class Day>
Period pickup_period(const Vector<Day>& days, double now_s) {
  Period all;
  for (const Day& day : days) all = all.joined(pickup_period(*day, now_s));
  return all;
}

// The base of both books. Any thread may write while others search, and none waits for long: a
// search holds the lock only to take a snapshot.
//
// A *reweighted* book holds the items of a source book on other weights. It takes only those of the
// times that have been searched, and the source's writer tells it of each write with `follow`.
template <class Row, class Entry>
class Book {
 public:
  // The map, if there is one, must outlive the book, as must the source.
  explicit Book(const Map* map) : map_(map) {}
  Book(const Book& source, const Map& map, double snap_radius_m)
      : map_(&map), snap_radius_m_(snap_radius_m), source_(&source) {}
  virtual ~Book() = default;

  void follow(const std::string& id) {
    const auto held = lock();
    index_.remove(id);
    add_reweighted(source_->items_of(id), followed_);
  }

  // Makes a reweighted book hold every item that a search of that period needs.
  void cover(Period period) {
    if (!source_ || is_covered(period)) return;
    check_deadline(kCoveringS);
    const std::lock_guard alone(covering_);
    if (is_covered(period)) return;
    const Period before = covered_;
    // The next search is likely to reach a little further.
    const Period after = before.joined({period.from_s, period.until_s + kCoveredAheadS});
    set(followed_, after);
    for (const std::string& id : source_->ids_meeting(after, before)) follow(id);
    set(covered_, after);
  }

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
  using Item = std::shared_ptr<const void>;
  using Snapshot = shunlu::Snapshot<Row, Entry>;
  using Candidates = typename Snapshot::Candidates;

  // Adds those of an id's items, from the source, that belong to the period.
  virtual void add_reweighted(const Vector<Item>& days, Period period) = 0;

  const Map& map() const {
    if (!map_) throw std::logic_error("the book has no map");
    return *map_;
  }
  const Book& source() const { return source_ ? *source_ : *this; }
  size_t whole_size() const { return source().size(); }

  // A thread that locks again and again would starve one that waits, but for the turnstile.
  std::unique_lock<std::mutex> lock() const {
    const std::lock_guard next(turnstile_);
    return std::unique_lock(mutex_);
  }

  // The snapshot's items stay alive for `matches`.
  Snapshot start_search(Period period, FeasibleMatches& matches) const {
    Snapshot taken = snapshot(period);
    matches.pins.push_back(taken.pin);
    return taken;
  }

  Vector<Item> items_of(const std::string& id) const {
    const auto held = lock();
    return index_.items_of(id);
  }

  Vector<std::string> ids_meeting(Period period, Period but_not) const {
    Vector<std::string> ids;
    const Snapshot taken = snapshot(period);
    taken.for_each_bucket(period, kAllKeys, [&](const auto& bucket) {
      for (size_t i = 0; i < bucket.rows.size(); ++i)
        if (period.meets(bucket.rows[i].period()) && !but_not.meets(bucket.rows[i].period()))
          ids.push_back(id_of(bucket.entries[i]));
    });
    return ids;
  }

  const Map* const map_;
  const double snap_radius_m_ = 0;
  mutable SpaceTimeIndex<Row, Entry> index_;

 private:
  // Roughly what covering takes: too long for a search that was meant to be short.
  static constexpr double kCoveringS = 0.1;
  static constexpr double kCoveredAheadS = 600;

  bool is_covered(Period period) const {
    const auto held = lock();
    return covered_.contains(period);
  }

  void set(Period& period, Period value) {
    const auto held = lock();
    period = value;
  }

  Snapshot snapshot(Period period) const {
    const auto held = lock();
    return index_.snapshot(period);
  }

  void remove_expired(double now_s) {
    const Period past{0, now_s};
    Snapshot taken = snapshot(past);
    Vector<const std::string*> ids;
    taken.for_each_bucket(past, kAllKeys, [&](const auto& bucket) {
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

  const Book* const source_ = nullptr;
  Period followed_, covered_;  // they differ only while `cover` runs
  mutable std::mutex turnstile_, mutex_, covering_;
};

}  // namespace shunlu
