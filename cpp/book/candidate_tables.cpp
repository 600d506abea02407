#include "book/candidate_tables.h"

#include "book/deadline.h"
#include "roads/many_to_many.h"

namespace shunlu {
namespace {

constexpr size_t kMaxTableCosts = 1 << 20;
// Roughly what a one-to-many query over a city takes.
constexpr double kQueryS = 50e-6;

}  // namespace

size_t CandidateTables::batch_size(const CandidateStops& stops, Span<const Trip*> trips) {
  const size_t width = stops.count(kPickup) + stops.count(kDropoff);
  size_t count = 0;
  for (size_t costs = 0; count < trips.size() && costs < kMaxTableCosts; ++count)
    costs += width * (2 * trips[count]->gap_count() - 1);
  return count;
}

void CandidateTables::reset(const Map& map, const CandidateStops& stops, Span<const Trip*> trips) {
  stops_ = &stops, trips_ = trips, selected_ = 0;
  walks_.reset(stops);
  for (const End end : kEnds) {
    Vector<EdgePosition> candidates;
    for (size_t i = 0; i < stops.count(end); ++i) candidates.push_back(stops.point(end, i));
    for (const Side side : kSides) {
      // Only a trip with stops can put something between the order's two ends.
      const bool is_between = (end == kPickup) == (side == kIn);
      Table& table = tables_[side][end];
      table.firsts.clear();
      Vector<EdgePosition> places;
      for (const Trip* trip : trips) {
        table.firsts.push_back(places.size());
        if (is_between && trip->stops.empty()) continue;
        const size_t count = side == kOut ? trip->gap_count() : trip->legs.size();
        places.insert(places.end(), &trip->places[0] + side, &trip->places[0] + side + count);
      }
      check_deadline(kQueryS * std::min(places.size(), candidates.size()));
      table.costs = cost_table(map, places, candidates, side);
    }
  }
}

void CandidateTables::fill(size_t gap, Side side, End end, Cost* costs) {
  for (size_t i = 0; i < stops_->count(end); ++i)
    costs[i] = with_measured({}, gap, side, end, i).cost();
}

LiveCost CandidateTables::with_measured(Cost, size_t gap, Side side, End end, size_t index) {
  const Table& table = tables_[side][end];
  return table.costs[(table.firsts[selected_] + gap) * stops_->count(end) + index];
}

int CandidateTables::walk_dm(size_t place, End end) {
  return walks_.walk_dm(trips_[selected_]->places[place], end);
}

}  // namespace shunlu
