#include "walking/booked_walk.h"

#include "walking/walk_query.h"

namespace shunlu {

double booked_walk_m(const Map& map, Point door, const SnappedPoint& stop, double radius_m) {
  // The first is enough for most, and far quicker. The second is twice the greatest `max_walk_m`.
  constexpr int kWithinDm[] = {4'000, 20'000};
  const auto from = map.walking ? map.walking->door_at(door, radius_m) : std::nullopt;
  if (const auto to = from ? map.walking->stop_at(map, stop) : std::nullopt) {
    WalkQuery query;
    for (const int within_dm : kWithinDm) {
      query.reset(*map.walking, *from, WalkQuery::kDoor, within_dm);
      if (const int walk_dm = query.walk_dm(*to); walk_dm != kNoWalk) return walk_dm / 10.0;
    }
  }
  return length(door - stop.point);
}

}  // namespace shunlu
