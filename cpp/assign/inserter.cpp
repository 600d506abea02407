#include "assign/inserter.h"

namespace shunlu {

struct Inserter::DoorCosts {
  Inserter& all;

  LiveCost to_pickup(size_t gap) const { return all.door_drive(gap, kOut, kPickup); }
  LiveCost from_pickup(size_t gap) const { return all.door_drive(gap, kIn, kPickup); }
  LiveCost direct(size_t) const { return all.entry_->order->live_direct(); }
  LiveCost to_dropoff(size_t gap) const { return all.door_drive(gap, kOut, kDropoff); }
  LiveCost from_dropoff(size_t gap) const { return all.door_drive(gap, kIn, kDropoff); }
};

struct Inserter::DoorBounds {
  DoorCosts costs;

  int64_t leg(size_t gap) const { return costs.all.trip_->leg(gap).duration_ms(); }
  int64_t to_pickup(size_t gap) const { return costs.to_pickup(gap).duration_ms(); }
  int64_t from_pickup(size_t gap) const { return costs.from_pickup(gap).duration_ms(); }
  int64_t to_dropoff(size_t gap) const { return costs.to_dropoff(gap).duration_ms(); }
  int64_t from_dropoff(size_t gap) const { return costs.from_dropoff(gap).duration_ms(); }
};

LiveCost Inserter::drive(size_t gap, Side side, const EdgePosition& stop) const {
  if (side == kOut) return labels_->cost(trip_->places[gap], stop);
  return gap < trip_->legs.size() ? labels_->cost(stop, trip_->places[gap + 1]) : LiveCost();
}

LiveCost Inserter::door_drive(size_t gap, Side side, End end) {
  const size_t row = 4 * gap + 2 * side + end;
  if (!has_door_drive_[row]) {
    has_door_drive_[row] = true;
    const Order& order = *entry_->order;
    door_drives_[row] = drive(gap, side, end == kPickup ? order.pickup : order.dropoff);
  }
  return door_drives_[row];
}

std::variant<Match, Reason> Inserter::best_insertion(Plan& plan, WeightedOrders& orders,
                                                     Index order) {
  const Itinerary& base = plan.itinerary();
  trip_ = &plan.trip(), entry_ = &orders.entries[order], labels_ = &orders.labels;
  has_door_drive_.reset();
  const Ride& ride = *entry_->order;
  const DoorCosts doors{*this};

  if (const CandidateStops* const stops = entry_->order->candidates.get()) {
    walks_.reset(*stops);
    if (!stops->walks() || !base.has_destination())
      return candidate_search_.best_insertion(base, ride, *this);
    const GapBounds bounds(trip_->gap_count(), stops->slack.direct_ms(),
                           SlackBounds<DoorBounds>{{doors}, stops->slack, kAnyMs});
    return candidate_search_.best_insertion(base, ride, *this, {}, &bounds);
  }

  if (const auto reason = first_obstacle_of_pair(base, ride)) return *reason;
  CheapestInsertion cheapest(base, ride);
  for (size_t i = 0; i < trip_->gap_count(); ++i) {
    if (!cheapest.may_pick_up(i, doors.to_pickup(i))) continue;
    for (size_t j = i; j < trip_->gap_count(); ++j)
      cheapest.consider(insertion_at(*trip_, doors, i, j));
  }
  return cheapest.best();
}

void Inserter::fill(size_t gap, Side side, End end, Cost* costs) {
  for (const EdgePosition& stop : entry_->candidates[end]) *costs++ = drive(gap, side, stop).cost();
}

LiveCost Inserter::with_measured(Cost, size_t gap, Side side, End end, size_t index) {
  return drive(gap, side, entry_->candidates[end][index]);
}

int Inserter::walk_dm(size_t place, End end) { return walks_.walk_dm(trip_->places[place], end); }

}  // namespace shunlu
