#include "ranking/shortlist.h"

#include "ranking/best.h"

namespace shunlu {
namespace {

// Roughly what each fit adds to the time of a shortlist.
constexpr double kShortlistFitS = 50e-9;

enum Channel { kMostOnTheWay, kNearest, kBestPaid, kClosestInTime, kGrid, kGraph, kCoarse };

template <class Score>
Vector<float> each(const Fits& fits, Score&& score) {
  Vector<float> scores(fits.rows.size());
  std::transform(fits.rows.begin(), fits.rows.end(), scores.begin(), score);
  return scores;
}

Vector<float> shares_of_ends(const Fits& fits, const Recall& recall) {
  if (recall.usual_ends.empty()) return {};
  // The last entry stands for every higher cell.
  const Index last =
      std::max_element(recall.usual_ends.begin(), recall.usual_ends.end())->first + 1;
  Vector<float> shares(last + 1, -INFINITY);
  for (const auto& [cell, share] : recall.usual_ends) shares[cell] = share;
  return each(fits, [&](const Fit& fit) { return shares[std::min(fit.dropoff_cell, last)]; });
}

Vector<float> scores_of(Channel channel, const Fits& fits, const Recall& recall) {
  switch (channel) {
    case kMostOnTheWay:
      return each(fits, [](const Fit& fit) { return -fit.detour_s; });
    case kNearest:
      return each(fits, [](const Fit& fit) { return -fit.approach_s; });
    case kBestPaid:
      return each(fits,
                  [](const Fit& fit) { return fit.price_minor > 0 ? fit.price_minor : -INFINITY; });
    case kClosestInTime:
      return each(fits, [](const Fit& fit) { return -fit.driver_delay_s - fit.rider_delay_s; });
    case kGrid:
      return shares_of_ends(fits, recall);
    default:
      return recall.kinds ? recall.kinds->nearness(fits.rows, recall.taste) : Vector<float>();
  }
}

}  // namespace

Shortlist make_shortlist(const Fits& fits, const Recall& recall) {
  check_deadline(kShortlistFitS * fits.size());
  Vector<float> coarse = recall.coarse.scores(fits.rows, recall.asker);
  const auto by_id = [&](Index a, Index b) { return fits.items[a]->id < fits.items[b]->id; };
  const auto by_coarse = [&](Index a, Index b) {
    return coarse[a] != coarse[b] ? coarse[a] > coarse[b] : by_id(a, b);
  };

  Shortlist shortlist;
  Vector<uint8_t> channels(fits.rows.size());
  const auto take = [&](const Vector<Index>& found, int channel) {
    check_deadline();
    for (const Index position : found) {
      if (channels[position] == 0) shortlist.positions.push_back(position);
      channels[position] |= 1 << channel;
      prefetch_whole(fits.items[position]);
    }
  };
  for (int channel = 0; channel < kCoarse; ++channel)
    if (const size_t quota = recall.quotas[channel])
      take(best_of(scores_of(static_cast<Channel>(channel), fits, recall), quota, by_coarse),
           channel);
  for (const Index taken : shortlist.positions) coarse[taken] = -INFINITY;
  take(best_of(coarse, recall.size - std::min(recall.size, shortlist.positions.size()), by_id),
       kCoarse);
  for (const Index position : shortlist.positions) shortlist.channels.push_back(channels[position]);
  return shortlist;
}

}  // namespace shunlu
