#include "assign/decomposition.h"

namespace shunlu {
namespace {

constexpr size_t kMaxTrips = 200;
// Trips that leave a second apart share about as many orders as those that run this far apart.
constexpr double kMetresASecond = 3;

using Position = std::array<double, 7>;

Position position_of(const Trip& trip, double now_s) {
  const Point from = trip.places.front().point, to = trip.places.back().point;
  return {
      from.x, from.y, from.z, to.x, to.y, to.z, kMetresASecond * std::max(trip.earliest_s, now_s)};
}

// A random projection tree: each cut is across the line between two of its trips.
void split(const Problem& problem, Vector<Index> trips, Random& random, Vector<Subproblem>& parts) {
  if (trips.size() <= kMaxTrips) return parts.push_back({std::move(trips), {}});
  const auto position = [&](Index trip) {
    return position_of(problem.trip(trip), problem.now_s());
  };
  const Position a = position(random.choice(trips)), b = position(random.choice(trips));
  Vector<std::pair<double, Index>> along;
  for (const Index trip : trips) {
    const Position at = position(trip);
    double product = 0;
    for (size_t i = 0; i < at.size(); ++i) product += (at[i] - a[i]) * (b[i] - a[i]);
    along.emplace_back(product, trip);
  }
  std::sort(along.begin(), along.end());
  Vector<Index> halves[2];
  for (size_t i = 0; i < along.size(); ++i)
    halves[2 * i >= along.size()].push_back(along[i].second);
  for (Vector<Index>& half : halves) split(problem, std::move(half), random, parts);
}

}  // namespace

Vector<Subproblem> decompose(const Problem& problem, const PairGraph& pairs,
                             const SearchState& state, Random& random) {
  Vector<Index> trips;
  for (Index trip = 0; trip < problem.trip_count(); ++trip)
    if (!pairs.orders_of(trip).empty()) trips.push_back(trip);
  Vector<Subproblem> parts;
  split(problem, std::move(trips), random, parts);

  Vector<Index> part_of(problem.trip_count());
  for (Index part = 0; part < parts.size(); ++part)
    for (const Index trip : parts[part].trips) part_of[trip] = part;
  for (Index order = 0; order < problem.order_count(); ++order) {
    if (pairs.trips_of(order).empty()) continue;
    const Index trip = state.trips[order];
    parts[part_of[trip == kNone ? random.choice(pairs.trips_of(order)) : trip]].orders.push_back(
        order);
  }
  return parts;
}

}  // namespace shunlu
