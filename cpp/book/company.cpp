#include "book/company.h"

#include <algorithm>

namespace shunlu {
namespace {

struct Party {
  const Person& person;
  std::string_view order_id;  // empty for the driver
};

bool has(const Names& names, const std::string& name) {
  return std::binary_search(names.begin(), names.end(), name);
}

void check_tags(const Names& required, Party asker, Party other, Findings& findings) {
  for (const std::string& tag : required)
    if (!has(other.person.offered_tags, tag))
      findings.add(Reason::kMissingTag, 0, 0, asker.order_id, other.order_id, tag);
}

void check_wishes(Party asker, Party other, Findings& findings) {
  if (has(asker.person.blocked_ids, other.person.id))
    findings.add(Reason::kBlocked, 0, 0, asker.order_id, other.order_id);
  check_tags(asker.person.required_tags, asker, other, findings);
}

void check_meeting(Party a, Party b, Findings& findings) {
  if (!a.person.id.empty() && a.person.id == b.person.id)
    findings.add(Reason::kSamePerson, 0, 0, a.order_id, b.order_id);
  check_wishes(a, b, findings);
  check_wishes(b, a, findings);
}

}  // namespace

void check_driver(const Trip& trip, const Order& order, Findings& findings) {
  const Party rider{order.rider, order.id}, driver{trip.driver, {}};
  check_meeting(rider, driver, findings);
  check_tags(order.required_car_tags, rider, driver, findings);
}

void check_co_riders(const Order& a, const Order& b, Findings& findings) {
  check_meeting({a.rider, a.id}, {b.rider, b.id}, findings);
  if (a.rides_alone) findings.add(Reason::kWillNotShare, 0, 0, a.id, b.id);
  if (b.rides_alone) findings.add(Reason::kWillNotShare, 0, 0, b.id, a.id);
}

}  // namespace shunlu
