// The roads between one order's candidates and several trips, from many-to-many queries.
#pragma once

#include "book/candidate_insertion.h"
#include "book/door_walks.h"

namespace shunlu {

class CandidateTables final : public CandidateRoads {
 public:
  // How many of the trips, from the first on, fit in tables of a modest size.
  static size_t batch_size(const CandidateStops& stops, Span<const Trip*> trips);

  void reset(const Map& map, const CandidateStops& stops, Span<const Trip*> trips);
  // Answers for that one of the trips from now on.
  void select(size_t trip) { selected_ = trip; }

  void fill(size_t gap, Side side, End end, Cost* costs) override;
  LiveCost with_measured(Cost cost, size_t gap, Side side, End end, size_t index) override;
  int walk_dm(size_t place, End end) override;

 private:
  struct Table {
    Vector<size_t> firsts;   // by trip: the first of its places
    Vector<LiveCost> costs;  // by place, then by candidate
  };

  const CandidateStops* stops_ = nullptr;
  Span<const Trip*> trips_;
  size_t selected_ = 0;
  Table tables_[2][2];  // by side and end
  DoorWalks walks_;
};

}  // namespace shunlu
