#pragma once

#include <array>
#include <cstddef>
#include <cstring>

#include "arrays.h"

namespace shunlu {

struct Order;
struct Trip;

// One row of a search's result. Its floats are its *measures*, which rankers read.
struct Match {
  double departure_time_s, pickup_time_s, dropoff_time_s, arrival_time_s;
  float detour_s, detour_m;
  float overlap, shared_fraction;
  float approach_s, approach_m;  // from the stop before the pickup
  float onward_m;                // from the drop-off to the stop after it
  float ride_s, ride_m;
  float driver_delay_s;  // later departure and waits, against leaving at once
  float rider_delay_s;   // from the opening of the pickup window
  float solo_s;
  float price_minor;
  float price_per_detour_s;  // with a minute added to the detour, which can be zero
  float time_overlap;        // as `overlap`, but of driving times
  float pickup_walk_m, dropoff_walk_m;
  Index dropoff_cell;
  int16_t pickup_index, dropoff_index;
  // book/match_stops.h reads these. They last as long as the search's FeasibleMatches.
  uint16_t stops[2];  // by end: among the order's candidates, or else one that the trip has
  const Trip* trip;
  const Order* order;
};

inline constexpr std::array kMeasureNames{
    "detour_s",      "detour_m",           "overlap",       "shared_fraction",
    "approach_s",    "approach_m",         "onward_m",      "ride_s",
    "ride_m",        "driver_delay_s",     "rider_delay_s", "solo_s",
    "price_minor",   "price_per_detour_s", "time_overlap",  "pickup_walk_m",
    "dropoff_walk_m"};
using Measures = std::array<float, kMeasureNames.size()>;
static_assert(offsetof(Match, detour_s) + sizeof(Measures) == offsetof(Match, dropoff_cell));

inline Measures measures_of(const Match& match) {
  Measures measures;
  std::memcpy(&measures, reinterpret_cast<const char*>(&match) + offsetof(Match, detour_s),
              sizeof measures);
  return measures;
}

}  // namespace shunlu
