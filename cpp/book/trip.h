#pragma once

#include <array>

#include "book/order.h"

namespace shunlu {

inline constexpr size_t kMaxStops = 16;

// The rules of the trip's scene.
struct Limits {
  double max_wait_s;
  double extra_ride_share, extra_ride_base_s;  // for orders with no limit of their own
  double min_ride_m, max_ride_m;
  double max_silence_s;
};

struct Stop {
  Index rider;  // in the trip's `booked`
  bool is_pickup;
};

// A place located on a route, which only the kernel that estimates roads reads.
using Station = std::array<double, 7>;

// One departure of a driver. Its costs are those of the map; `traffic_factor` scales their times.
struct Trip : Listing {
  bool is_regular;
  Vector<SnappedPoint>
      places;         // where the plan starts, each stop, and the destination if there is one
  Vector<Cost> legs;  // from each place to the next
  Vector<Stop> stops;
  Vector<OrderPtr> booked;
  Cost solo, driven;
  double earliest_s, latest_s;
  double opens_s;  // a regular trip's day is not matched before this
  bool is_under_way;
  double traffic_factor;
  double max_detour_s;    // with a destination
  double max_approach_s;  // without one
  int seats;
  Limits limits;
  PersonPtr driver;
  Vector<Point> route;       // of the solo drive, where there is no map
  Vector<Station> stations;  // `places`, on that route
  double arrive_by_s;        // the driver's
  double heard_s;            // under way: the time of the last fix that could be used
  double at_stop_since_s;    // when the car reached its next stop; NaN unless it stands there
  uint32_t driver_digest = digest_of(*driver);
  bool driver_has_requirements = driver->has_requirements();

  bool has_destination() const { return places.size() == stops.size() + 2; }
  // A *gap* is an insertion position: there is one after the start and one after each stop.
  size_t gap_count() const { return stops.size() + 1; }
  Cost leg(size_t gap) const { return gap < legs.size() ? legs[gap] : Cost(); }
  double seconds(Cost cost) const { return cost.duration_s() * traffic_factor; }

  double longest_ride_s(const Ride& ride) const {
    const double direct_s = seconds(ride.direct);
    return direct_s + (std::isnan(ride.max_extra_ride_s)
                           ? limits.extra_ride_share * direct_s + limits.extra_ride_base_s
                           : ride.max_extra_ride_s);
  }

  Cost remaining() const {
    Cost sum{};
    for (const Cost leg : legs) sum += leg;
    return sum;
  }
  double detour_s() const { return has_destination() ? seconds(driven + remaining() - solo) : 0; }
  // The detour that is still allowed. A budget that is already overspent may get no worse.
  double spare_s() const { return std::max(max_detour_s - detour_s(), 0.0); }

  // No new pickup can be later than this.
  double horizon_s(double now_s) const {
    double dwell_s = 0;
    double waited_until_s = std::max(latest_s, now_s);
    for (const Stop stop : stops) {
      dwell_s += booked[stop.rider]->dwell_s;
      if (stop.is_pickup) waited_until_s = std::max(waited_until_s, booked[stop.rider]->earliest_s);
    }
    return waited_until_s + limits.max_wait_s + dwell_s + seconds(remaining()) +
           (has_destination() ? spare_s() : max_approach_s);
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
};

inline const std::string& id_of(const Trip* trip) { return trip->id; }

using TripPtr = std::shared_ptr<Trip>;

}  // namespace shunlu
