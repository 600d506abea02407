#include "book/compatibility.h"

namespace shunlu {
namespace {

struct Party {
  const Person& person;
  const Ride* ride;  // null for the driver
};

void check_tags(const Names& required, Party requester, Party other, Findings& findings) {
  for (size_t i = 0; i < required.size(); ++i)
    if (!other.person.offered_tags.contains(required[i]))
      findings.add(Reason::kMissingTag, 0, 0, requester.ride, other.ride, required[i]);
}

void check_wishes(Party requester, Party other, Findings& findings) {
  if (requester.person.blocked_ids.contains(other.person.id))
    findings.add(Reason::kBlocked, 0, 0, requester.ride, other.ride);
  check_tags(requester.person.required_tags, requester, other, findings);
}

void check_meeting(Party a, Party b, Findings& findings) {
  if (!a.person.id.empty() && a.person.id == b.person.id)
    findings.add(Reason::kSamePerson, 0, 0, a.ride, b.ride);
  check_wishes(a, b, findings);
  check_wishes(b, a, findings);
}

}  // namespace

void check_driver(const Trip& trip, const Ride& ride, Findings& findings) {
  const bool may_be_one = trip.driver_digest && trip.driver_digest == ride.rider_digest;
  if (!may_be_one && !ride.has_requirements && !trip.driver_has_requirements) return;
  const Party rider{*ride.order->rider, &ride}, driver{*trip.driver, nullptr};
  check_meeting(rider, driver, findings);
  check_tags(rider.person.required_car_tags, rider, driver, findings);
}

void check_co_riders(const Ride& a, const Ride& b, Findings& findings) {
  const bool may_be_one = a.rider_digest && a.rider_digest == b.rider_digest;
  if (may_be_one || a.has_requirements || b.has_requirements)
    check_meeting({*a.order->rider, &a}, {*b.order->rider, &b}, findings);
  if (a.rides_alone) findings.add(Reason::kWillNotShare, 0, 0, &a, &b);
  if (b.rides_alone) findings.add(Reason::kWillNotShare, 0, 0, &b, &a);
}

}  // namespace shunlu
