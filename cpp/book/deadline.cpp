#include "book/deadline.h"

#include <time.h>

#include <utility>

namespace shunlu {
namespace {

thread_local Deadline::Scope* innermost = nullptr;

double read_s(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

}  // namespace

Deadline::Scope::Scope(const Deadline& deadline)
    : deadline_(deadline),
      outer_(std::exchange(innermost, this)),
      started_cpu_s_(read_s(CLOCK_THREAD_CPUTIME_ID)),
      until_cpu_s_(started_cpu_s_ + deadline.budget_s_),
      not_before_s_(read_s(CLOCK_MONOTONIC) + deadline.budget_s_) {}

Deadline::Scope::~Scope() {
  innermost = outer_;
  if (outer_) outer_->until_cpu_s_ += read_s(CLOCK_THREAD_CPUTIME_ID) - started_cpu_s_;
}

bool Deadline::Scope::would_pass(double ahead_s) {
  if (deadline_.is_cancelled_) return true;
  const double now_s = read_s(CLOCK_MONOTONIC);
  if (now_s + ahead_s < not_before_s_) return false;
  const double left_s = until_cpu_s_ - read_s(CLOCK_THREAD_CPUTIME_ID);
  not_before_s_ = now_s + left_s;
  return left_s <= ahead_s;
}

void Deadline::Scope::renew() {
  until_cpu_s_ = read_s(CLOCK_THREAD_CPUTIME_ID) + deadline_.budget_s_;
  not_before_s_ = read_s(CLOCK_MONOTONIC) + deadline_.budget_s_;
}

void renew_budget() {
  if (innermost) innermost->renew();
}

void check_deadline(double ahead_s) {
  if (innermost && innermost->would_pass(ahead_s)) throw DeadlineExceeded();
}

}  // namespace shunlu
