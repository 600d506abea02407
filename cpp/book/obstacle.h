#pragma once

#include <array>
#include <string>

#include "book/order.h"

namespace shunlu {

// The later a reason stands, the nearer the pair came to being feasible. Recall counts the first
// two.
enum class Reason {
  kOutsideTime,
  kOutsideArea,
  kCarSilent,
  kAlreadyBooked,
  kTooManyStops,
  kRideOutOfBand,
  kNoRoute,
  kStopNotOffered,
  kDetourTooLong,
  kPickupTooFar,
  kWaitTooLong,
  kPickupTooLate,
  kPromiseBroken,
  kArrivalTooLate,
  kRideTooLong,
  kNoSeat,
  kSamePerson,
  kBlocked,
  kMissingTag,
  kWillNotShare,
};

inline constexpr std::array kReasonNames{
    "OUTSIDE_TIME",    "OUTSIDE_AREA",     "CAR_SILENT",    "ALREADY_BOOKED",
    "TOO_MANY_STOPS",  "RIDE_OUT_OF_BAND", "NO_ROUTE",      "STOP_NOT_OFFERED",
    "DETOUR_TOO_LONG", "PICKUP_TOO_FAR",   "WAIT_TOO_LONG", "PICKUP_TOO_LATE",
    "PROMISE_BROKEN",  "ARRIVAL_TOO_LATE", "RIDE_TOO_LONG", "NO_SEAT",
    "SAME_PERSON",     "BLOCKED",          "MISSING_TAG",   "WILL_NOT_SHARE"};

// A limit holds within this much, which absorbs the rounding of Unix seconds in a double.
inline constexpr double kRoundingS = 1e-4;

struct Obstacle {
  Reason reason;
  double figure = 0, limit = 0;
  std::string order_id;        // whose limit it is; empty for the trip's
  std::string other_order_id;  // the co-rider that it concerns; empty for the driver
  std::string tag;
};

// Collects constraint violations. A search needs only the first reason, and builds no strings for
// it.
class Violations {
 public:
  Violations() = default;
  explicit Violations(Vector<Obstacle>& all) : all_(&all) {}

  // `whose` and `other` are null for the driver.
  void add(Reason reason, double figure = 0, double limit = 0, const Ride* whose = nullptr,
           const Ride* other = nullptr, std::string_view tag = {}) {
    if (count_++ == 0) first_ = reason;
    if (all_) list(reason, figure, limit, whose, other, tag);
  }

  void check(Reason reason, double figure, double limit, const Ride* whose = nullptr) {
    if (figure > limit + kRoundingS) add(reason, figure, limit, whose);
  }

  bool has_enough() const { return count_ > 0 && !all_; }
  size_t count() const { return count_; }
  Reason first() const { return first_; }

 private:
  [[gnu::cold, gnu::noinline]] void list(Reason reason, double figure, double limit,
                                         const Ride* whose, const Ride* other,
                                         std::string_view tag) {
    all_->push_back({reason, figure, limit, whose ? whose->order->id : "",
                     other ? other->order->id : "", std::string(tag)});
  }

  Vector<Obstacle>* all_ = nullptr;
  size_t count_ = 0;
  Reason first_{};
};

}  // namespace shunlu
