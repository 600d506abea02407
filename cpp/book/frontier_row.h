// What recall reads of an order whose candidates are spread, once its OrderRow has passed. The book
// keeps these side by side, since following pointers to each order takes far longer.
#pragma once

#include "book/candidate_stops.h"

namespace shunlu {

struct alignas(64) FrontierRow {
  // An access in eight bytes. Its offset is in units of Cost::kCoarseMs, rounded down.
  struct Access {
    uint64_t cell : 24, rank : 16;
    int64_t offset : 24;

    Location location() const { return {static_cast<Index>(cell), static_cast<uint32_t>(rank)}; }
  };
  static constexpr size_t kMaxAccesses = 28;

  explicit FrontierRow(const CandidateStops& stops)
      : junctions{stops.junctions[kPickup], stops.junctions[kDropoff]},
        longest_walk_s(static_cast<float>(stops.walk_s(stops.max_walk_dm[kPickup]))) {
    for (const Cost share : Span(stops.shares(kPickup), stops.count(kPickup))) {
      least_share_ms = std::min<int32_t>(least_share_ms, share.duration_ms());
      greatest_share_ms = std::max<int32_t>(greatest_share_ms, share.duration_ms());
    }
    if (stops.frontier(kPickup).size() + stops.frontier(kDropoff).size() > kMaxAccesses) return;
    for (const End end : kEnds) {
      starts[end + 1] = starts[end];
      for (const StopAccess& each : stops.frontier(end))
        accesses[starts[end + 1]++] = {each.cell, each.rank,
                                       std::min(each.offset.coarse_duration(), (1 << 23) - 1)};
    }
    is_whole = true;
  }

  Span<Access> of(End end) const {
    return {accesses + starts[end], size_t(starts[end + 1] - starts[end])};
  }

  JunctionFilter junctions[2];
  int32_t least_share_ms = INT32_MAX, greatest_share_ms = 0;  // of the pickups
  float longest_walk_s;
  uint8_t starts[3] = {};
  bool is_whole = false;  // about one in a hundred has too many accesses, and bounds nothing
  Access accesses[kMaxAccesses] = {};
};
static_assert(sizeof(FrontierRow) == 256);

}  // namespace shunlu
