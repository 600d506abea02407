#include "ranking/channels.h"

#include "ranking/top_k.h"

namespace shunlu {
namespace {

// Roughly what each match adds to the time of a shortlist.
constexpr double kShortlistMatchS = 50e-9;

enum Channel { kMostOnTheWay, kNearest, kBestPaid, kClosestInTime, kGrid, kGraph, kCoarse };

template <class Score>
Vector<float> each(const MatchTable& matches, Score&& score) {
  Vector<float> scores(matches.size());
  for (size_t i = 0; i < scores.size(); ++i) scores[i] = score(i);
  return scores;
}

Vector<float> destination_scores(const MatchTable& matches, const Requester& requester) {
  if (requester.destination_shares.empty()) return {};
  // The last entry stands for every higher cell.
  const Index last =
      std::max_element(requester.destination_shares.begin(), requester.destination_shares.end())
          ->first +
      1;
  Vector<float> shares(last + 1, -INFINITY);
  for (const auto& [cell, share] : requester.destination_shares) shares[cell] = share;
  return each(matches,
              [&](size_t i) { return shares[std::min(matches.keys(i).dropoff_cell, last)]; });
}

Vector<float> scores_of(Channel channel, const MatchTable& matches, const ShortlistConfig& config,
                        const Requester& requester) {
  const auto least = [&](float Match::* measure) {
    return each(matches, [values = matches.column(measure)](size_t i) { return -values[i]; });
  };
  const auto prices = matches.column(&Match::price_minor);
  const auto drivers_s = matches.column(&Match::driver_delay_s);
  const auto riders_s = matches.column(&Match::rider_delay_s);
  switch (channel) {
    case kMostOnTheWay:
      return least(&Match::detour_s);
    case kNearest:
      return least(&Match::approach_s);
    case kBestPaid:
      return each(matches, [=](size_t i) { return prices[i] > 0 ? prices[i] : -INFINITY; });
    case kClosestInTime:
      return each(matches, [=](size_t i) { return -drivers_s[i] - riders_s[i]; });
    case kGrid:
      return destination_scores(matches, requester);
    default:
      if (!config.order_types || !requester.user_embedding) return {};
      return config.order_types->similarities(matches, *requester.user_embedding);
  }
}

}  // namespace

std::pair<Vector<Index>, Vector<uint8_t>> run_channels(const MatchTable& matches,
                                                       const ShortlistConfig& config, size_t limit,
                                                       const Requester& requester) {
  check_deadline(kShortlistMatchS * matches.size());
  Vector<float> coarse =
      config.coarse->scores(matches, requester.shared_features, requester.time_s);
  const auto by_id = [&](Index a, Index b) { return matches.item(a).id < matches.item(b).id; };
  const auto by_coarse = [&](Index a, Index b) {
    return coarse[a] != coarse[b] ? coarse[a] > coarse[b] : by_id(a, b);
  };

  Vector<Index> positions;
  Vector<uint8_t> channels(matches.size());
  const auto take = [&](const Vector<Index>& found, int channel) {
    check_deadline();
    for (const Index position : found) {
      if (channels[position] == 0) positions.push_back(position);
      channels[position] |= 1 << channel;
    }
  };
  for (int channel = 0; channel < kCoarse; ++channel)
    if (const size_t quota = config.quotas[channel])
      take(top_k(scores_of(static_cast<Channel>(channel), matches, config, requester), quota,
                 by_coarse),
           channel);
  for (const Index taken : positions) coarse[taken] = -INFINITY;
  // Whatever the channels take, the coarse ranker keeps room for a full list.
  const size_t size =
      std::max(config.size, std::accumulate(config.quotas.begin(), config.quotas.end(), limit));
  take(top_k(coarse, size - positions.size(), by_id), kCoarse);
  Vector<uint8_t> chosen_by;
  chosen_by.reserve(positions.size());
  for (const Index position : positions) chosen_by.push_back(channels[position]);
  return {std::move(positions), std::move(chosen_by)};
}

}  // namespace shunlu
