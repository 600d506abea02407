#include "book/compatibility.h"

namespace shunlu {
namespace {

struct Party {
  const Person& person;
  const Ride* ride;  // null for the driver
};

void check_tags(const Names& required, Party subject, Party other, Violations& violations) {
  for (size_t i = 0; i < required.size(); ++i)
    if (!other.person.offered_tags.contains(required[i]))
      violations.add(Reason::kMissingTag, 0, 0, subject.ride, other.ride, required[i]);
}

void check_requirements(Party subject, Party other, Violations& violations) {
  if (subject.person.blocked_ids.contains(other.person.id))
    violations.add(Reason::kBlocked, 0, 0, subject.ride, other.ride);
  check_tags(subject.person.required_tags, subject, other, violations);
}

void check_meeting(Party a, Party b, Violations& violations) {
  if (!a.person.id.empty() && a.person.id == b.person.id)
    violations.add(Reason::kSamePerson, 0, 0, a.ride, b.ride);
  check_requirements(a, b, violations);
  check_requirements(b, a, violations);
}

}  // namespace

void check_driver(const Trip& trip, const Ride& ride, Violations& violations) {
  const bool may_be_one = trip.driver_digest && trip.driver_digest == ride.rider_digest;
  if (!may_be_one && !ride.has_requirements && !trip.driver_has_requirements) return;
  const Party rider{*ride.order->rider, &ride}, driver{*trip.driver, nullptr};
  check_meeting(rider, driver, violations);
  check_tags(rider.person.required_car_tags, rider, driver, violations);
}

void check_co_riders(const Ride& a, const Ride& b, Violations& violations) {
  const bool may_be_one = a.rider_digest && a.rider_digest == b.rider_digest;
  if (may_be_one || a.has_requirements || b.has_requirements)
    check_meeting({*a.order->rider, &a}, {*b.order->rider, &b}, violations);
  if (a.rides_alone) violations.add(Reason::kWillNotShare, 0, 0, &a, &b);
  if (b.rides_alone) violations.add(Reason::kWillNotShare, 0, 0, &b, &a);
}

}  // namespace shunlu
