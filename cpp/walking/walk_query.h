// Shortest walks from one position, by Dijkstra's algorithm.
//
// Private land may be walked only at the door's end. So a walk has two phases: from a door, private
// links and then public ones, and from a stop the reverse. A junction has a label for each phase.
#pragma once

#include "walking/network.h"

namespace shunlu {

// It owns its scratch memory, which grows with the area reached and not with the map.
class WalkQuery {
 public:
  enum From { kDoor, kStop };

  void reset(const WalkingNetwork& network, const WalkPosition& position, From from, int within_dm);

  // The walk to a stop from a door, or to a door from a stop. It is kNoWalk beyond `within_dm`.
  int walk_dm(const WalkPosition& other) const;

  // The path of that walk, without the straight lines at its ends. It is empty if there is none.
  Vector<Point> path(const WalkPosition& other) const;

  // The shortest walk to a junction that may go on along such a link, or kNoWalk.
  int junction_dm(Index junction, bool onto_private) const {
    const Labels& found = slots_[slot_of(junction)];
    return phase_of(onto_private) ? std::min(found.dm[0], found.dm[1]) : found.dm[0];
  }

  const WalkPosition& start() const { return start_; }
  int within_dm() const { return within_dm_; }

  // The junctions within `within_dm`.
  const Vector<Index>& reached() const { return reached_; }

 private:
  struct Labels {
    Index junction = kNone;
    int dm[2] = {kNoWalk, kNoWalk};  // by phase
  };

  bool phase_of(bool is_private) const { return is_private == (from_ == kStop); }

  // The junction's slot, or the empty one that it would take.
  size_t slot_of(Index junction) const {
    size_t slot = (junction * 0x9E3779B97F4A7C15) >> 32;
    for (;; ++slot) {
      slot &= slots_.size() - 1;
      if (slots_[slot].junction == junction || slots_[slot].junction == kNone) return slot;
    }
  }

  void relax(Index junction, bool phase, int dm);
  void grow();

  const WalkingNetwork* network_ = nullptr;
  WalkPosition start_{};
  From from_ = kDoor;
  int within_dm_ = -1;
  Vector<Labels> slots_ = Vector<Labels>(1);  // a hash table, at most half full
  Vector<Index> reached_;
  Vector<uint64_t> heap_;  // decimetres, junction and phase, from the highest bits down
};

}  // namespace shunlu
