// Puts the rides of orders on the roads.
#pragma once

#include <atomic>
#include <future>

#include "book/candidate_stops.h"

namespace shunlu {

struct PlacedRide {
  std::array<SnappedPoint, 2> doors;  // by end
  LiveCost direct;
  CandidateStops::Ptr candidates;
};

using Doors = std::array<StopPlace, 2>;

// Places a ride from door to door. It is none if a door is off the roads, or no road joins the two.
std::optional<PlacedRide> place_ride(const Map& map, const Doors& doors, double snap_radius_m);

// Places many rides. A thread of its own works ahead through a long list, while the
// caller uses those that are ready.
class RidePlacer {
 public:
  RidePlacer(const Map& map, Vector<Doors> doors, double snap_radius_m);
  ~RidePlacer() { next_ = slots_.size(); }

  // Each is taken once. It is none where `place_ride` gives none, or throws.
  std::optional<PlacedRide> take(size_t index);

 private:
  struct Slot {
    std::optional<PlacedRide> ride;
    std::atomic<bool> is_ready{false};
  };

  // It returns false if none was left.
  bool place_next();

  const Map& map_;
  const Vector<Doors> doors_;
  const double snap_radius_m_;
  Vector<Slot> slots_;
  std::atomic<size_t> next_{0};
  std::future<void> ahead_;  // last, since its destructor waits for the thread
};

}  // namespace shunlu
