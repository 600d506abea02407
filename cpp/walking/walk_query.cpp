#include "walking/walk_query.h"

#include <algorithm>
#include <functional>

namespace shunlu {
namespace {

constexpr size_t kFewestSlots = 64;

}  // namespace

void WalkQuery::grow() {
  Vector<Labels> old(2 * slots_.size());
  old.swap(slots_);
  for (const Labels& labels : old)
    if (labels.junction != kNone) slots_[slot_of(labels.junction)] = labels;
}

void WalkQuery::relax(Index junction, bool phase, int dm) {
  if (dm > within_dm_) return;
  Labels& labels = slots_[slot_of(junction)];
  // The first phase may go wherever the second may.
  if (labels.dm[0] <= dm || labels.dm[phase] <= dm) return;
  labels.dm[phase] = dm;
  heap_.push_back(uint64_t(dm) << 33 | uint64_t(junction) << 1 | phase);
  std::push_heap(heap_.begin(), heap_.end(), std::greater());
  if (labels.junction != kNone) return;
  labels.junction = junction;
  reached_.push_back(junction);
  if (2 * reached_.size() > slots_.size()) grow();
}

void WalkQuery::reset(const WalkingNetwork& network, const WalkPosition& position, From from,
                      int within_dm) {
  network_ = &network;
  start_ = position;
  from_ = from;
  within_dm_ = std::min(within_dm, kMaxWalkDm);
  // The table shrinks again after a long walk, since clearing it takes time.
  const bool is_sparse = 16 * reached_.size() < slots_.size();
  slots_.assign(std::max(slots_.size() / (is_sparse ? 2 : 1), kFewestSlots), {});
  reached_.clear();
  for (const int end : {0, 1})
    relax(position.junctions[end], phase_of(position.is_private),
          position.off_link_dm + position.to_junction_dm[end]);
  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater());
    const int dm = heap_.back() >> 33;
    const Index junction = heap_.back() >> 1;
    const bool phase = heap_.back() & 1;
    heap_.pop_back();
    if (slots_[slot_of(junction)].dm[phase] < dm) continue;
    for (const Index exit : network.exits_of(junction)) {
      const WalkLink& link = network.links[link_of(exit)];
      const bool next_phase = phase_of(link.has(WalkLink::kPrivate));
      if (next_phase >= phase)
        relax(link.junctions[!runs_backward(exit)], next_phase, dm + link.length_dm);
    }
  }
}

int WalkQuery::walk_dm(const WalkPosition& other) const {
  int64_t best = kNoWalk;
  if (other.link == start_.link)
    best = start_.off_link_dm + std::abs(other.to_junction_dm[0] - start_.to_junction_dm[0]);
  for (const int end : {0, 1})
    best = std::min(best, int64_t{junction_dm(other.junctions[end], other.is_private)} +
                              other.to_junction_dm[end]);
  best += other.off_link_dm;
  return best <= within_dm_ ? int(best) : kNoWalk;
}

Vector<Point> WalkQuery::path(const WalkPosition& other) const {
  Vector<Point> line;
  int dm = walk_dm(other);
  if (dm == kNoWalk) return line;
  dm -= other.off_link_dm;
  // It goes backwards, each time to a junction whose label accounts for the rest of the walk.
  const auto step_back = [&](WalkPosition& at, int end) {
    const int rest_dm = dm - at.to_junction_dm[end];
    if (junction_dm(at.junctions[end], at.is_private) != rest_dm) return false;
    const int length_dm = at.to_junction_dm[0] + at.to_junction_dm[1];
    network_->append_shape(at.link, at.to_junction_dm[0], end * length_dm, line);
    dm = rest_dm;
    return true;
  };
  const auto is_last = [&](const WalkPosition& at) {
    const int apart_dm = std::abs(at.to_junction_dm[0] - start_.to_junction_dm[0]);
    if (at.link != start_.link || start_.off_link_dm + apart_dm != dm) return false;
    network_->append_shape(at.link, at.to_junction_dm[0], start_.to_junction_dm[0], line);
    return true;
  };
  WalkPosition at = other;
  if (!is_last(at)) {
    Index junction = at.junctions[step_back(at, 0) ? 0 : step_back(at, 1)];
    for (bool goes_on = true; goes_on;) {
      goes_on = false;
      for (const Index exit : network_->exits_of(junction)) {
        const bool end = !runs_backward(exit);
        WalkPosition next = network_->position(link_of(exit), end ? 0 : kMaxWalkDm);
        if (phase_of(next.is_private) > phase_of(at.is_private)) continue;
        if (is_last(next)) break;
        if (next.to_junction_dm[end] == 0 || !step_back(next, end)) continue;
        at = next;
        junction = next.junctions[end];
        goes_on = true;
        break;
      }
    }
  }
  std::reverse(line.begin(), line.end());
  return line;
}

}  // namespace shunlu
