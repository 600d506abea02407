#include "book/trip_roads.h"

#include "book/deadline.h"

namespace shunlu {

struct GapQueries::Bounds {
  const GapQueries& all;
  const PackedPosition &pickup, &dropoff;

  int64_t leg(size_t gap) const { return all.legs_ms_[gap]; }
  int64_t to_pickup(size_t gap) const { return all.from_start_[gap].of_ms(pickup); }
  int64_t to_dropoff(size_t gap) const { return all.from_start_[gap].of_ms(dropoff); }
  int64_t from_pickup(size_t gap) const { return all.to_end_[gap].of_ms(pickup); }
  int64_t from_dropoff(size_t gap) const { return all.to_end_[gap].of_ms(dropoff); }
};

struct GapQueries::Roads {
  GapQueries& all;
  const Ride& ride;

  Cost to_pickup(size_t gap) const { return all.from_start_[gap].cost(ride.pickup); }
  Cost to_dropoff(size_t gap) const { return all.from_start_[gap].cost(ride.dropoff); }
  Cost from_pickup(size_t gap) const { return all.to_end_[gap].cost(ride.pickup); }
  Cost from_dropoff(size_t gap) const { return all.to_end_[gap].cost(ride.dropoff); }
};

void GapQueries::reset(const Map& map, const Trip& trip) {
  gap_count_ = trip.gap_count();
  leg_count_ = trip.legs.size();
  budget_ = Budget(trip);
  const int64_t within_ms = longest_new_leg_ms(trip);
  for (size_t gap = 0; gap < gap_count_; ++gap) {
    check_deadline();
    legs_ms_[gap] = trip.leg(gap).duration_ms();
    from_start_[gap].reset(map, trip.places[gap], kOut, within_ms);
    if (gap < leg_count_) to_end_[gap].reset(map, trip.places[gap + 1], kIn, within_ms);
  }
}

bool GapQueries::may_be_feasible(const PackedPosition& pickup, const PackedPosition& dropoff,
                                 int64_t direct_ms) {
  const Bounds bounds{*this, pickup, dropoff};
  const auto refine = [&] {
    bool is_tighter = false;
    for (size_t gap = 0; gap < gap_count_; ++gap) {
      is_tighter |= from_start_[gap].refine(pickup.cell);
      if (!budget_.has_destination) continue;
      is_tighter |= to_end_[gap].refine(dropoff.cell);
      if (gap > 0) is_tighter |= from_start_[gap].refine(dropoff.cell);
      if (gap + 1 < gap_count_) is_tighter |= to_end_[gap].refine(pickup.cell);
    }
    return is_tighter;
  };
  do {
    if (!shunlu::may_be_feasible(gap_count_, budget_, direct_ms, bounds)) return false;
  } while (refine());
  return true;
}

std::variant<Match, Reason> GapQueries::best_insertion(const Itinerary& base, const Ride& ride) {
  Reroute reroutes[kMaxStops + 1];
  fill_reroutes(base.trip(), ride, Roads{*this, ride}, reroutes);
  return shunlu::best_insertion(base, ride, reroutes);
}

}  // namespace shunlu
