#pragma once

#include "roads/map.h"
#include "roads/streets.h"

namespace shunlu {

BuiltMap build_map(const Streets& streets);

}  // namespace shunlu
