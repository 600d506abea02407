// Times are Unix seconds.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "book/attributes.h"
#include "book/candidate_stops.h"
#include "book/names.h"
#include "roads/snapping.h"
#include "roads/stop_directions.h"

namespace shunlu {

// Names whose digests differ are different, which settles most comparisons without reading them.
inline uint16_t digest(const std::string& name) {
  return static_cast<uint16_t>(std::hash<std::string>()(name));
}

// A driver or a rider. All the days of a regular route share one.
struct Person {
  std::string id;
  Names blocked_ids;
  Names offered_tags;
  Names required_tags;
  Names required_car_tags;  // of a rider

  bool has_requirements() const {
    return !blocked_ids.empty() || !required_tags.empty() || !required_car_tags.empty();
  }
};

using PersonPtr = std::shared_ptr<Person>;

inline uint16_t digest_of(const Person& person) {
  return person.id.empty() ? 0 : digest(person.id) | 1;
}

// What ranking knows of an order or a trip, beside its Match.
struct Listing {
  std::string id;
  Point start, end;
  int64_t start_cell, end_cell;  // of H3; a trip with no destination has 0
  uint64_t owner_key;            // a hash of the rider's or the driver's id; 0 if there is no id
  AttributesPtr attributes;      // null if it has none
};

struct Order;

// When a pickup may be: while the rider can be at the stop, and near enough to any promise.
struct PickupTimes {
  double ready_from_s, ready_until_s, promised_from_s, promised_until_s;
};

// What a search reads of every order that it tries. The book keeps copies side by side, since
// following a pointer to each order would take longer than trying it.
struct alignas(64) Ride {
  const Order* order;
  EdgePosition pickup, dropoff;
  Cost direct;
  double earliest_s, latest_s;  // its window, narrowed by any promise
  double arrive_by_s;
  float dwell_s;
  float max_extra_ride_s;  // NaN: the scene's
  float price_minor;
  Index dropoff_cell;                // the number of its H3 cell, once it is in a book
  uint16_t id_digest, rider_digest;  // of the id once booked; 0 for a rider with no id
  uint8_t seats;
  bool is_regular : 1;
  bool rides_alone : 1;
  bool has_requirements : 1;
  bool ends_by_promise : 1;  // `latest_s` is not the window's own end
  bool is_measured : 1;      // in part, on its direct route
  bool has_candidates : 1;
  // By end, a bit each: the candidates are just the two directions of the door's link. It is 0 if
  // either end has any other kind, or if a ride between them is measured.
  uint8_t two_way_ends : 2;

  bool is_open(double now_s) const;
  LiveCost live_direct() const;
  // The pickup window at a stop that is so far from the door, and a copy with all its times there.
  std::pair<double, double> window_at_stop(int walk_dm, double now_s) const;
  Ride at_stops(int pickup_walk_dm, int dropoff_walk_dm, double now_s) const;
};
static_assert(sizeof(Ride) == 128, "a third cache line slows every search");

// What an order keeps of a snapped door, beside its position and its point.
struct Door {
  Door(const Map* map, const SnappedPoint& point) : query(point.query), along_m(point.along_m) {
    const bool is_two_way = map && !point.is_on_junction && has_directions(*map, point);
    heading_deg = stop_heading_deg(map, is_two_way ? directed(*map, point, 0) : point);
  }

  SnapQuery query;
  float along_m;
  float heading_deg;  // on a two-way main road, that of the link's first direction
};

struct Order : Ride, Listing {
  Order(const Map* map, Listing listing, const SnappedPoint& pickup, const SnappedPoint& dropoff,
        LiveCost direct, CandidateStops::Ptr candidates, std::string day_suffix, PersonPtr rider,
        PickupTimes times, double opens_s, double arrive_by_s, float dwell_s,
        std::optional<float> max_extra_ride_s, std::optional<double> picked_up_s, uint8_t seats,
        int64_t price_minor, bool rides_alone)
      : Ride{this,
             pickup,
             dropoff,
             direct.cost(),
             0,
             0,
             arrive_by_s,
             dwell_s,
             max_extra_ride_s.value_or(NAN),
             static_cast<float>(price_minor),
             0,
             digest(listing.id + day_suffix),
             digest_of(*rider),
             seats,
             !day_suffix.empty(),
             rides_alone,
             rider->has_requirements(),
             false,
             false,
             false,
             0},
        Listing(std::move(listing)),
        exact_price_minor(price_minor),
        doors{{map, pickup}, {map, dropoff}},
        day_suffix(std::move(day_suffix)),
        opens_s(opens_s),
        picked_up_s(picked_up_s),
        rider(std::move(rider)) {
    set_window(times);
    set_candidates(std::move(candidates));
  }
  // A copy, to be given other weights.
  static std::shared_ptr<Order> copy_of(const Order& own) {
    const auto copy = make_on_huge_pages<Order>(own);
    copy->order = copy.get();
    return copy;
  }

  SnappedPoint door(End which) const {
    const bool is_pickup = which == kPickup;
    return {is_pickup ? pickup : dropoff, doors[which].along_m, 0,
            is_pickup ? start : end,      doors[which].query,   {}};
  }

  void set_window(PickupTimes times) {
    earliest_s = std::max(times.ready_from_s, times.promised_from_s);
    latest_s = std::min(times.ready_until_s, times.promised_until_s);
    ends_by_promise = times.promised_until_s < times.ready_until_s;
  }

  void set_candidates(CandidateStops::Ptr stops) {
    candidates = std::move(stops);
    has_candidates = candidates != nullptr;
    two_way_ends = 0;
    if (!candidates || candidates->is_spread() || candidates->map()->tagged) return;
    const size_t pickups = candidates->count(kPickup), dropoffs = candidates->count(kDropoff);
    two_way_ends = (pickups - 1) | (dropoffs - 1) << 1;
    for (size_t i = 0; i < pickups; ++i)
      for (size_t j = 0; j < dropoffs; ++j)
        directed_rides[i][j] = candidates->live_ride(i, j).cost();
  }

  CandidateStops::Ptr candidates;  // null if each end has only its door
  int64_t exact_price_minor;
  // With `two_way_ends`: by the direction at each. A search then reads no more of the candidates.
  Cost directed_rides[2][2] = {};
  Door doors[2];
  std::string day_suffix;  // what booking this day of a regular order adds to its id
  double opens_s;          // a regular order's day is not matched before this
  std::optional<double> picked_up_s;
  PersonPtr rider;
  int64_t direct_measured_ms = 0;
};

static_assert(sizeof(Order) <= 448,
              "with its reference counts, it must fit in a block of 512 bytes");

inline LiveCost Ride::live_direct() const {
  return {direct, is_measured ? order->direct_measured_ms : 0};
}

inline bool Ride::is_open(double now_s) const { return !is_regular || order->opens_s <= now_s; }

// The rider leaves the door no sooner than now.
inline std::pair<double, double> Ride::window_at_stop(int walk_dm, double now_s) const {
  if (walk_dm == 0) return {earliest_s, latest_s};
  const double walk_s = order->candidates->walk_s(walk_dm);
  return {std::max(earliest_s, now_s) + walk_s, latest_s + walk_s};
}

inline Ride Ride::at_stops(int pickup_walk_dm, int dropoff_walk_dm, double now_s) const {
  Ride ride = *this;
  std::tie(ride.earliest_s, ride.latest_s) = window_at_stop(pickup_walk_dm, now_s);
  if (dropoff_walk_dm > 0) ride.arrive_by_s -= order->candidates->walk_s(dropoff_walk_dm);
  return ride;
}

inline const std::string& id_of(const Ride& ride) { return ride.order->id; }

// The id that the order has once it is booked.
inline std::string booked_id_of(const Order& order) { return order.id + order.day_suffix; }

using OrderPtr = std::shared_ptr<Order>;

}  // namespace shunlu
