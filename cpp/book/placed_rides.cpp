#include "book/placed_rides.h"

#include <thread>

#include "roads/route.h"
#include "roads/snapping.h"

namespace shunlu {
namespace {

// Fewer are placed before a thread would have started.
constexpr size_t kWorthAThread = 64;

}  // namespace

std::optional<PlacedRide> place_ride(const Map& map, const Doors& doors, double snap_radius_m) {
  PlacedRide ride;
  for (const End end : kEnds) {
    const auto door =
        snap(map, {doors[end].place, doors[end].heading_deg, SnapTo::kStop}, snap_radius_m);
    if (!door) return std::nullopt;
    ride.doors[end] = *door;
  }
  ride.direct = live_route_cost(map, ride.doors[kPickup], ride.doors[kDropoff]);
  if (!ride.direct.reachable()) return std::nullopt;
  ride.candidates = CandidateStops::at_doors(map, ride.doors);
  return ride;
}

RidePlacer::RidePlacer(const Map& map, Vector<Doors> doors, double snap_radius_m)
    : map_(map), doors_(std::move(doors)), snap_radius_m_(snap_radius_m), slots_(doors_.size()) {
  if (doors_.size() < kWorthAThread) return;
  // If no thread can start, this is deferred, and the caller does all.
  ahead_ = std::async([this] {
    while (place_next()) continue;
  });
}

bool RidePlacer::place_next() {
  const size_t index = next_++;
  if (index >= slots_.size()) return false;
  Slot& slot = slots_[index];
  try {
    slot.ride = place_ride(map_, doors_[index], snap_radius_m_);
  } catch (const std::exception&) {
    // The caller meets the same fault when it asks why this ride has no place.
  }
  slot.is_ready = true;
  return true;
}

std::optional<PlacedRide> RidePlacer::take(size_t index) {
  Slot& slot = slots_.at(index);
  while (!slot.is_ready)
    if (!place_next()) std::this_thread::yield();
  return std::move(slot.ride);
}

}  // namespace shunlu
