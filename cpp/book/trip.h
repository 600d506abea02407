#pragma once

#include <array>
#include <bitset>

#include "book/order.h"
#include "roads/hour_factors.h"

namespace shunlu {

inline constexpr size_t kMaxStops = 16;
// A departure that is computed to be on the hour may fall this much short of it.
inline constexpr double kOnTheHourS = 1e-5;

// By how much a ride may be longer than the direct one.
struct ExtraRide {
  double share, base_s;

  // `direct_s` is the direct ride, timed from when the rider gets in.
  double longest_s(double direct_s) const { return direct_s + (share * direct_s + base_s); }
};

// What the trip's scene allows of any one ride.
struct RideLimits {
  double extra_ride_share, extra_ride_base_s;  // for orders with no limit of their own
  double min_ride_m, max_ride_m;

  ExtraRide extra_ride(const Ride& ride) const {
    return std::isnan(ride.max_extra_ride_s) ? ExtraRide{extra_ride_share, extra_ride_base_s}
                                             : ExtraRide{0, ride.max_extra_ride_s};
  }
};

// The rules of the trip's scene.
struct Limits : RideLimits {
  double max_wait_s;
  double detour_share, min_detour_s;  // for trips with no budget of their own
  double max_silence_s;
};

// A walk to a booked stop or from it, with all that depends on its length.
struct BookedWalk {
  double distance_m, speed_mps;
  Point door;
  PickupTimes pickup_times;
};

struct Stop {
  Index rider;  // in the trip's `booked`
  bool is_pickup;
  std::optional<BookedWalk> walk;

  double walk_m() const { return walk ? walk->distance_m : 0; }
};

// A place located on a route, which only the kernel that estimates roads reads.
using Station = std::array<double, 7>;

// One departure of a driver. Its costs are those of the map, which `hour_factors` turn into real
// times. No other field is derived from a cost, so a copy may be given other costs.
struct Trip : Listing {
  bool is_regular;
  Vector<SnappedPoint>
      places;             // where the plan starts, each stop, and the destination if there is one
  Vector<LiveCost> legs;  // from each place to the next
  Vector<Stop> stops;
  Vector<OrderPtr> booked;
  LiveCost solo, driven;
  double earliest_s, latest_s;
  double opens_s;  // a regular trip's day is not matched before this
  bool is_under_way;
  HourFactors hour_factors;
  double max_detour_s;    // with a destination; NaN: the scene's
  double max_approach_s;  // without one
  int seats;
  Limits limits;
  PersonPtr driver;
  Vector<Point> route;            // of the solo drive, where there is no map
  Vector<Station> stations;       // `places`, on that route
  double arrive_by_s;             // the driver's
  double heard_s;                 // under way: the time of the last fix that could be used
  double at_stop_since_s;         // when the car reached its next stop; NaN unless it stands there
  double window_ends_s;           // of the departure window, which `latest_s` is not once under way
  double served_dwell_s;          // under way: the dwell of the stops behind the car
  Vector<SnappedPoint> passed{};  // under way: the origin, and the places that the car has served
  LiveCost excused{};  // the part of its detour that may be only a change of the roads behind it
  std::bitset<kMaxStops + 2> cut_off{};  // by place: a closure keeps the car from it
  const Map* map = nullptr;              // on whose weights it is, if there is one
  uint16_t driver_digest = digest_of(*driver);
  bool driver_has_requirements = driver->has_requirements();

  bool has_destination() const { return places.size() == stops.size() + 2; }
  // A *gap* is an insertion position: there is one after the start and one after each stop.
  size_t gap_count() const { return stops.size() + 1; }
  LiveCost leg(size_t gap) const { return gap < legs.size() ? legs[gap] : LiveCost(); }

  LiveCost remaining() const {
    LiveCost sum{};
    for (const LiveCost leg : legs) sum += leg;
    return sum;
  }
  LiveCost detour() const { return has_destination() ? driven + remaining() - solo : LiveCost(); }
  // A detour and its budget are both timed by the factor at the departure.
  // A lower factor never turns a detour that is within this budget into one that is not.
  double detour_budget_s(double factor) const {
    if (!std::isnan(max_detour_s)) return max_detour_s;
    return std::max(limits.detour_share * hour_factors.scaled_s(factor, solo), limits.min_detour_s);
  }

  // No plan that takes a new order leaves later than this.
  double last_departure_s() const {
    return is_under_way ? std::max(latest_s, heard_s + limits.max_silence_s) : latest_s;
  }
  // The most driving that a new order may add at any departure, in the map's own seconds. With no
  // destination, it is the longest drive to a pickup.
  double spare_map_s() const {
    if (has_destination()) return spare_detour_map_s(last_departure_s());
    return max_approach_s / hour_factors.least(earliest_s, horizon_s(last_departure_s()));
  }

  // No new pickup can be later than this.
  double horizon_s(double now_s) const {
    const double leaves_s = std::max(latest_s, now_s);
    double waited_until_s = leaves_s;
    for (const Stop& stop : stops)
      if (stop.is_pickup) waited_until_s = std::max(waited_until_s, booked[stop.rider]->earliest_s);
    const double pause_s = limits.max_wait_s + remaining_dwell_s();
    const double map_s = remaining().duration_s();
    return has_destination()
               ? hour_factors.latest_arrival_s(waited_until_s, map_s + spare_detour_map_s(leaves_s),
                                               pause_s)
               : hour_factors.latest_arrival_s(waited_until_s, map_s, pause_s + max_approach_s);
  }

  // A car under way that has kept to its plan set off no earlier than this.
  double earliest_set_off_s() const {
    const double pause_s = limits.max_wait_s + served_dwell_s + remaining_dwell_s();
    return std::min(window_ends_s,
                    hour_factors.earliest_departure_s(earliest_s, driven.duration_s(), pause_s));
  }

  // By this time the car can no longer be on the road.
  double expires_s() const { return horizon_s(latest_s); }
  double closes_s() const { return is_under_way ? expires_s() : latest_s; }
  bool is_open(double now_s) const {
    return is_under_way || (opens_s <= now_s && now_s <= latest_s);
  }
  // Says whether the last fix is too old to tell where the car is.
  bool is_silent(double now_s) const {
    return is_under_way && (now_s > heard_s + limits.max_silence_s || now_s > expires_s());
  }

 private:
  double remaining_dwell_s() const {
    double dwell_s = 0;
    for (const Stop& stop : stops) dwell_s += booked[stop.rider]->dwell_s;
    return dwell_s;
  }
  // A budget that is already overspent may get no worse.
  double spare_detour_map_s(double leaves_by_s) const {
    const auto spare_s = [&](double factor) {
      return std::max(detour_budget_s(factor) - hour_factors.scaled_s(factor, detour()), 0.0);
    };
    const double least = hour_factors.least(earliest_s, leaves_by_s + kOnTheHourS);
    const double live = hour_factors.live_factor();
    if (live == 0) return spare_s(least) / least;
    // The new plan may run wholly on whichever roads have the lesser factor: measured or not.
    const auto longest_plan_s = [&](double factor) {
      return (hour_factors.scaled_s(factor, remaining()) + spare_s(factor)) /
             std::min(factor, live);
    };
    const double greatest = hour_factors.greatest(earliest_s, leaves_by_s + kOnTheHourS);
    return std::max({longest_plan_s(least), longest_plan_s(live), longest_plan_s(greatest)}) -
           remaining().duration_s();
  }
};

using TripPtr = std::shared_ptr<Trip>;

}  // namespace shunlu
