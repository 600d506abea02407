#pragma once

#include <array>
#include <cstddef>
#include <cstring>

#include "arrays.h"

namespace shunlu {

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
  Index dropoff_cell;
  int16_t pickup_index, dropoff_index;
};

inline constexpr std::array kMeasureNames{
    "detour_s",    "detour_m",          "overlap",       "shared_fraction",
    "approach_s",  "approach_m",        "onward_m",      "ride_s",
    "ride_m",      "driver_delay_s",    "rider_delay_s", "solo_s",
    "price_minor", "price_per_detour_s"};
using Measures = std::array<float, kMeasureNames.size()>;
static_assert(offsetof(Match, detour_s) + sizeof(Measures) == offsetof(Match, dropoff_cell));

inline Measures measures_of(const Match& match) {
  Measures measures;
  std::memcpy(&measures, reinterpret_cast<const char*>(&match) + offsetof(Match, detour_s),
              sizeof measures);
  return measures;
}

}  // namespace shunlu
