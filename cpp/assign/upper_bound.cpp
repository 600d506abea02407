#include "assign/upper_bound.h"

namespace shunlu {

size_t upper_bound(const Problem& problem, const PairGraph& pairs) {
  size_t flow = 0, anywhere = 0;
  Vector<size_t> room(problem.trip_count());
  for (Index trip = 0; trip < room.size(); ++trip) {
    if (pairs.orders_of(trip).empty()) continue;
    const Trip& each = problem.trip(trip);
    (each.has_destination() ? room[trip] : anywhere) += room_for_riders(each);
  }

  // Each order seeks an augmenting path, breadth first. A trip that a search has reached in vain
  // leads to no room ever again, so it stays marked.
  Vector<Vector<Index>> riders(room.size());
  Vector<Index> trip_of(problem.order_count(), kNone), reached_by(room.size(), kNone);
  Vector<Index> queue, reached;
  for (Index first = 0; first < problem.order_count(); ++first) {
    Index free_trip = kNone;
    queue = {first};
    reached.clear();
    for (size_t next = 0; next < queue.size() && free_trip == kNone; ++next) {
      for (const Index trip : pairs.trips_of(queue[next])) {
        if (reached_by[trip] != kNone) continue;
        reached_by[trip] = queue[next];
        reached.push_back(trip);
        if (riders[trip].size() < room[trip]) {
          free_trip = trip;
          break;
        }
        queue.insert(queue.end(), riders[trip].begin(), riders[trip].end());
      }
    }
    if (free_trip == kNone) continue;
    ++flow;
    for (Index trip = free_trip; trip != kNone;) {
      const Index order = reached_by[trip];
      riders[trip].push_back(order);
      if ((trip = std::exchange(trip_of[order], trip)) != kNone)
        riders[trip].erase(std::find(riders[trip].begin(), riders[trip].end(), order));
    }
    for (const Index trip : reached) reached_by[trip] = kNone;
  }
  return std::min(flow + anywhere, problem.order_count());
}

}  // namespace shunlu
