#pragma once

#include "roads/live_cost.h"

namespace shunlu {

// The costs from each of `rows` to each of `columns` (kOut), or the other way (kIn), row by row.
Vector<LiveCost> cost_table(const Map& map, const Vector<EdgePosition>& rows,
                            const Vector<EdgePosition>& columns, Side side = kOut);

}  // namespace shunlu
