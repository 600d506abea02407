#include "ranking/sort.h"

#include "ranking/filter.h"

namespace shunlu {
namespace {

// The positions of the `limit` least keys, in order.
template <class KeyOf>
Vector<Index> least(const MatchTable& matches, size_t limit, KeyOf&& key_of) {
  using Keyed = std::pair<std::invoke_result_t<KeyOf, Index>, Index>;
  Vector<Keyed> keyed(matches.size());
  for (Index i = 0; i < matches.size(); ++i) {
    check_deadline_at_step(i);
    keyed[i] = {key_of(i), i};
  }
  const auto before = [&](Keyed a, Keyed b) {
    if (a.first != b.first) return a.first < b.first;
    return matches.item(a.second).id < matches.item(b.second).id;
  };
  Vector<Index> positions(std::min(limit, keyed.size()));
  std::partial_sort(keyed.begin(), keyed.begin() + positions.size(), keyed.end(), before);
  for (size_t i = 0; i < positions.size(); ++i) positions[i] = keyed[i].second;
  return positions;
}

}  // namespace

Vector<Index> first_by(SortBy sort_by, const MatchTable& matches, size_t limit) {
  const auto detours_s = matches.column(&Match::detour_s);
  const auto approaches_s = matches.column(&Match::approach_s);
  const auto pickups_s = matches.column(&Match::pickup_time_s);
  switch (sort_by) {
    case SortBy::kDetour:
      return least(matches, limit, [&](Index i) { return detours_s[i]; });
    case SortBy::kPrice:
      // A complement reverses the order as a minus does, but cannot overflow.
      return least(matches, limit,
                   [&](Index i) { return ~matches.keys(i).order->exact_price_minor; });
    case SortBy::kPickupTime:
      return least(matches, limit, [&](Index i) { return microseconds(pickups_s[i]); });
    default:
      return least(matches, limit, [&](Index i) { return approaches_s[i]; });
  }
}

}  // namespace shunlu
