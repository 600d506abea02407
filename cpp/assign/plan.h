// A trip that takes new riders, one insertion after the other.
#pragma once

#include "book/insertion.h"
#include "roads/hub_labels.h"

namespace shunlu {

// All that a plan needs of a match to take its rider.
struct Placement {
  static Placement of(const Match& match);

  double pickup_time_s;
  uint16_t stops[2], walks_dm[2];  // by end
  uint8_t indices[2];              // by end: among the plan's stops, once both are in
};

// A new rider, as callers see it.
struct NewRider {
  static NewRider of(const Match& match, double max_shift_s);

  std::string order_id;  // of a regular order, with its day
  std::array<int, 2> indices;
  std::array<StopPlace, 2> points;
  std::array<double, 2> walks_m;
  double detour_s, detour_m;
  std::optional<double> promised_pickup_s;
};

class Plan {
 public:
  Plan() = default;
  Plan(const Plan&) = delete;

  // It reuses its memory.
  void reset(const Trip& trip, double now_s);
  // Later riders may move this one's pickup by `max_shift_s`, which is infinite if nothing has been
  // promised. Without `labels`, each new leg is searched for.
  void add(const Order& order, const Placement& placement, double max_shift_s, HubLabels* labels);

  const Trip& trip() const { return *trip_; }
  const Itinerary& itinerary() {
    return itinerary_ ? *itinerary_ : itinerary_.emplace(*trip_, now_s_);
  }
  // Gives the driving that the new riders add.
  double added_s();

 private:
  std::optional<Trip> trip_;
  std::optional<Itinerary> itinerary_;
  double now_s_ = 0;
  LiveCost before_;
  size_t rider_count_ = 0;
  Vector<OrderPtr> copies_;  // a booked order's times hold at its stops
};

}  // namespace shunlu
