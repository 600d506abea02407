#pragma once

#include "roads/map.h"
#include "roads/streets.h"

namespace shunlu {

BuiltMap build_map(Streets streets);

}  // namespace shunlu
