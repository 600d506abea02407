// Chooses a few spots that serve nearly every car that any of them would.
#pragma once

#include "walking/spots.h"

namespace shunlu {

// Keeps every spot where a footpath meets a road, and a bounded number of the others.
// docs/meeting_points.md gives the rules.
void thin_spots(const Map& map, Point door, Point other_door, int longest_dm, Vector<Spot>& spots);

}  // namespace shunlu
