#include "walking/meeting_points.h"

#include <algorithm>
#include <tuple>

#include "walking/thinning.h"

namespace shunlu {

std::optional<MeetingPoints> meeting_points(const Map& map, Point door, Point other_door,
                                            double max_walk_m, double radius_m, double spacing_m) {
  if (!map.walking) return std::nullopt;
  const auto position = map.walking->door_at(door, radius_m);
  if (!position) return std::nullopt;
  MeetingPoints found{*position, to_dm(max_walk_m > 0 ? max_walk_m : 0), {}};

  thread_local WalkQuery query;
  thread_local Vector<Spot> spots;
  query.reset(*map.walking, *position, WalkQuery::kDoor, found.max_walk_dm);
  // An order's two walks are at most half of the straight line between its doors.
  const int longest_dm = std::min(found.max_walk_dm, to_dm(length(other_door - door) / 2) - 1);
  find_spots(map, query, door, longest_dm, spacing_m, spots);
  if (!(spacing_m > 0)) thin_spots(map, door, other_door, longest_dm, spots);

  found.points.reserve(spots.size());
  for (const Spot& spot : spots) {
    // It is measured as a booked stop will be.
    const auto stop = map.walking->stop_at(map, spot.at.link, spot.at.along_m);
    const int walk_dm = stop ? query.walk_dm(*stop) : kNoWalk;
    if (walk_dm != kNoWalk) found.points.push_back({spot.at, walk_dm});
  }
  std::sort(found.points.begin(), found.points.end(), [](const auto& a, const auto& b) {
    return std::tie(a.walk_dm, a.at.link, a.at.along_m) <
           std::tie(b.walk_dm, b.at.link, b.at.along_m);
  });
  return found;
}

}  // namespace shunlu
