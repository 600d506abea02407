// Online map matching: where a car is, given a GPS fix, its previous position and its planned
// route.
#pragma once

#include <optional>

#include "roads/leg.h"

namespace shunlu {

// The standard deviation of a fix, along each axis.
inline constexpr double kGpsNoiseM = 10;

struct Fix {
  LatLng place;
  std::optional<double> heading_deg;
  double time_s;
};

struct Matched {
  SnappedPoint car;
  double heard_s;        // the time of the last fix that was used
  double setback_m = 0;  // how much further it has to drive than it once had
  bool is_held = false;  // the fix called for a jump, which the next one must confirm
};

// None if no road within the radius can be reached from the leg's start and leads to its end.
std::optional<Matched> match_fix(const Map& map, Leg leg, const Fix& fix,
                                 const std::optional<Matched>& previous, double snap_radius_m);

}  // namespace shunlu
