// Times are Unix seconds.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "roads/reach.h"

namespace shunlu {

using Names = Vector<std::string>;

// A driver or a rider. The lists are sorted.
struct Person {
  std::string id;
  Names blocked_ids;
  Names offered_tags;
  Names required_tags;
};

struct Order {
  std::string id;
  bool is_regular;
  Anchor pickup, dropoff;
  Cost direct;
  double earliest_s, latest_s;
  double opens_s;  // a regular order's day is not matched before this
  double arrive_by_s;
  double dwell_s;
  std::optional<double> max_extra_ride_s;
  std::optional<double> picked_up_s;
  int seats;
  double price_minor;
  bool rides_alone;
  Names required_car_tags;
  Person rider;
};

using OrderPtr = std::shared_ptr<Order>;

}  // namespace shunlu
