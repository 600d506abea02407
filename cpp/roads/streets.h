// The street network as the importer hands it over.
//
// A *link* is a stretch of one way between two junctions. It has two directed *segments*:
// 2 * link runs along its points, and 2 * link + 1 against them.
#pragma once

#include "arrays.h"
#include "roads/space.h"

namespace shunlu {

inline Index link_of(Index segment) { return segment / 2; }
inline Index opposite(Index segment) { return segment ^ 1; }
inline bool runs_backward(Index segment) { return segment & 1; }

struct Streets {
  Lists<LatLng, Span> shapes;  // by link, as is the next
  Span<uint8_t> may_stop;
  Span<Index> start_junction;    // by segment, as are the next four
  Span<float> speed_kmh;         // 0 where closed
  Span<float> end_delay_s;       // a signal or gate at its end; infinite for a barrier
  Span<uint8_t> ends_only;       // a route may start or end here, but not pass through
  Span<float> turn_factor;       // traffic, for the delay at its end and the turn out of it
  Lists<Index, Span> forbidden;  // runs of segments that may not be driven in one go

  Index segment_count() const { return static_cast<Index>(start_junction.size()); }
  Index end_junction(Index segment) const { return start_junction[opposite(segment)]; }
  bool is_open(Index segment) const { return speed_kmh[segment] > 0; }
};

}  // namespace shunlu
