// Stops a search from outside, with no argument through every call on the way to its loops.
#pragma once

#include <atomic>
#include <stdexcept>

namespace shunlu {

struct DeadlineExceeded : std::runtime_error {
  DeadlineExceeded() : std::runtime_error("the search was cancelled, or used up its budget") {}
};

// A deadline passes when it is cancelled, or when a scope has used its budget. That is in processor
// time, so a short search does not count as long for having waited on a busy machine.
class Deadline {
 public:
  explicit Deadline(double budget_s) : budget_s_(budget_s) {}

  // Any thread may call this.
  void cancel() { is_cancelled_ = true; }

  // While it lives, `check_deadline` on its thread checks that deadline, and no other. Its time
  // does not count against the budget of a scope around it.
  class Scope {
   public:
    explicit Scope(const Deadline& deadline);
    Scope(const Scope&) = delete;
    ~Scope();

    bool would_pass(double ahead_s);
    void renew();

   private:
    const Deadline& deadline_;
    Scope* const outer_;
    const double started_cpu_s_;
    double until_cpu_s_;
    double not_before_s_;  // by the steady clock, which is far cheaper to read
  };

 private:
  const double budget_s_;
  std::atomic<bool> is_cancelled_ = false;
};

// Throws DeadlineExceeded if this thread's deadline has passed, or would in `ahead_s` more of work.
void check_deadline(double ahead_s = 0);

// Gives the next request of a batch the whole budget of this thread's deadline.
void renew_budget();

// For a loop whose steps are too short to be worth a check each.
inline void check_deadline_at_step(size_t step) {
  if (step % 128 == 127) check_deadline();
}

}  // namespace shunlu
