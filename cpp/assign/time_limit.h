#pragma once

#include <chrono>

#include "book/deadline.h"

namespace shunlu {

// A span of wall-clock time that starts when it is made.
class TimeLimit {
 public:
  explicit TimeLimit(double limit_s) : limit_s_(limit_s) {}

  double elapsed_s() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
  }
  double used_share() const { return limit_s_ > 0 ? elapsed_s() / limit_s_ : 1; }
  // It throws if the thread's call has been cancelled.
  bool has_passed() const {
    check_deadline();
    return used_share() >= 1;
  }

 private:
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  double limit_s_;
};

}  // namespace shunlu
