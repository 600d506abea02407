#pragma once

#include <utility>

#include "book/candidate_stops.h"

namespace shunlu {

// The walks between one order's doors and any stops. Each door is walked from on first use.
class DoorWalks {
 public:
  void reset(const CandidateStops& stops) {
    stops_ = &stops;
    has_walked_[kPickup] = has_walked_[kDropoff] = false;
  }

  int walk_dm(const SnappedPoint& place, End end) {
    const Map& map = *stops_->map();
    const auto stop = map.walking->stop_at(map, place);
    if (!stop) return kNoWalk;
    if (!std::exchange(has_walked_[end], true))
      walks_[end].reset(*map.walking, stops_->walk_starts[end], WalkQuery::kDoor,
                        stops_->max_walk_dm[end]);
    return walks_[end].walk_dm(*stop);
  }

 private:
  const CandidateStops* stops_ = nullptr;
  WalkQuery walks_[2];
  bool has_walked_[2] = {};
};

}  // namespace shunlu
