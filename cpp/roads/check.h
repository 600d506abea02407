#pragma once

#include "roads/map.h"

namespace shunlu {

// Routing indexes one array by another without looking, so stored arrays pass through here first.
// Throws std::invalid_argument, which names the array.
void check_map(const Map& map);

}  // namespace shunlu
