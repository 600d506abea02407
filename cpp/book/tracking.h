// Follows a car from one GPS fix to the next.
#pragma once

#include "book/trip.h"
#include "roads/map_matching.h"

namespace shunlu {

// The state that map matching carries between fixes. It names no road or stop, which may change.
struct Track {
  LatLng place;
  std::optional<double> heading_deg;  // none: the car may face either way
  double heard_s;                     // minus infinity if no fix has been on the map
  std::optional<double> at_stop_since_s;
  double setback_m;  // this and `is_held` are those of `Matched`
  bool is_held;
  bool is_off_road;  // the latest fix was off the map
};

// Where a car is, and since when it has stood at the end of its leg: NaN unless it does.
using Position = std::pair<SnappedPoint, double>;

class Tracker {
 public:
  // With no map, a car is at its fix, or at a stop near it.
  Tracker() = default;
  Tracker(const Map& map, double snap_radius_m) : map_(&map), snap_radius_m_(snap_radius_m) {}

  // A fix that is off the map leaves the car where it was, or else at the start of its leg.
  Track match(Leg leg, const Fix& fix, const std::optional<Track>& previous) const;

  // For a car that is known to stand at the start of its leg.
  Track at_start(const SnappedPoint& start, double time_s,
                 const std::optional<Track>& previous) const;

  // A car near either end of its leg is at that end. None if the track is off this map.
  std::optional<Position> position(Leg leg, const Track& track) const;

  // A copy of the trip with its car where the track says, as of `time_s`. `passed` is the start of
  // its leg. Null with no map, if the track is off this one, or if no road leads through it.
  TripPtr moved(const Trip& before, const SnappedPoint& passed, const Track& track, double time_s,
                int64_t start_cell) const;

 private:
  Track track_of(Leg leg, const Matched& matched, const std::optional<Track>& previous) const;

  const Map* map_ = nullptr;
  double snap_radius_m_ = 0;
};

}  // namespace shunlu
