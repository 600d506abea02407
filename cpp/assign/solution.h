#pragma once

#include "assign/plan_tree.h"

namespace shunlu {

// What an assignment achieves. More riders are better, and then less driving.
struct Objective {
  size_t served_count = 0;
  double added_s = 0;

  bool beats(const Objective& other) const {
    return served_count != other.served_count ? served_count > other.served_count
                                              : added_s < other.added_s;
  }
};

struct Solution {
  Vector<Riders> riders;  // by trip
  Objective objective;
};

}  // namespace shunlu
