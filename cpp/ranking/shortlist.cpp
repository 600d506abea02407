#include "ranking/shortlist.h"

namespace shunlu {
namespace {

constexpr size_t kSampled = 12;

}  // namespace

Shortlist::Shortlist(const ShortlistRequest& request)
    : limit(request.limit),
      is_sorted(request.sort_by),
      shared_features(request.requester.shared_features) {
  FeasibleMatches feasible = request.search->run();
  if (request.filter) {
    choose(filtered(feasible, *request.filter).table, request);
  } else {
    choose(feasible.table, request);
  }
  filtered_count = feasible.size() - feasible_count;
  feasible.lap(Stage::kShortlist);
  rejected = feasible.rejected;
  stage_s = feasible.stage_s;
  pins = std::move(feasible.pins);
}

void Shortlist::choose(const MatchTable& feasible, const ShortlistRequest& request) {
  Vector<Index> positions;
  if (is_sorted) {
    positions = first_by(*request.sort_by, feasible, limit);
    channels.resize(positions.size());
  } else {
    std::tie(positions, channels) =
        run_channels(feasible, *request.config, limit, request.requester);
  }
  matches.reserve(positions.size());
  items.reserve(positions.size());
  for (const Index position : positions) {
    matches.push_back(feasible[position]);
    prefetch_whole(items.emplace_back(&feasible.item(position)));
  }
  feasible_count = feasible.size();
  if (feasible_count <= limit || matches.empty()) return;
  sample.reserve(kSampled);
  for (size_t odd = 1; odd < kSampled; odd += 2) {
    sample.push_back(measures_of(feasible[odd * feasible_count / kSampled]));
    sample.push_back(measures_of(matches[odd * size() / kSampled]));
  }
}

float* Shortlist::write_row(const Measures& measures, float* out) const {
  out = std::copy(measures.begin(), measures.end(), out);
  return std::copy(shared_features.begin(), shared_features.end(), out);
}

void Shortlist::write_features(float* out) const {
  for (const Match& match : matches) out = write_row(measures_of(match), out);
}

void Shortlist::write_sample(float* out) const {
  for (const Measures& measures : sample) out = write_row(measures, out);
}

Vector<std::optional<Shortlist>> make_shortlists(const Vector<ShortlistRequest>& requests) {
  Vector<std::optional<Shortlist>> made(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    if (requests.size() > 1) renew_budget();
    try {
      made[i].emplace(requests[i]);
    } catch (const DeadlineExceeded&) {
      // The others go on.
    }
  }
  return made;
}

}  // namespace shunlu
