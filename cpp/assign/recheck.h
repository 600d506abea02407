#pragma once

#include "assign/plan.h"
#include "book/candidate_insertion.h"

namespace shunlu {

struct Offer {
  OrderPtr order;  // on the map's own weights
  OfferedStops stops;
  bool is_promised;  // whether the riders after it must keep to its pickup time
};

struct Rechecked {
  Vector<std::variant<NewRider, Vector<Obstacle>>> outcomes;  // by offer
  double added_s;
};

// Inserts the orders in turn, each as CheckPair would, into a trip as it now stands.
Rechecked recheck(const Trip& trip, const Vector<Offer>& offers, double now_s, double max_shift_s,
                  double snap_radius_m);

}  // namespace shunlu
