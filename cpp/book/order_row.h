#pragma once

#include "book/frontier_row.h"
#include "book/snapshot.h"
#include "roads/lower_bounds.h"

namespace shunlu {

// What recall reads of every order in time and in reach.
struct OrderRow : Timed {
  using Detail = FrontierRow;

  PackedPosition pickup, dropoff;  // with no map, only the drop-off's H3 cell
  int32_t direct_ms;
};
static_assert(sizeof(OrderRow) == 32);

}  // namespace shunlu
