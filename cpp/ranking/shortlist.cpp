#include "ranking/shortlist.h"

namespace shunlu {
namespace {

constexpr size_t kSampled = 12;

}  // namespace

Shortlist::Shortlist(const ShortlistRequest& request)
    : limit(request.limit),
      is_sorted(request.sort_by),
      shared_features(request.requester.shared_features),
      item_features_(request.config->item_features),
      time_s_(request.requester.time_s) {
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
  sampled_items.reserve(kSampled);
  for (size_t odd = 1; odd < kSampled; odd += 2) {
    const size_t position = odd * feasible_count / kSampled, place = odd * size() / kSampled;
    sample.push_back(measures_of(feasible[position]));
    sampled_items.push_back(&feasible.item(position));
    sample.push_back(measures_of(matches[place]));
    sampled_items.push_back(items[place]);
  }
}

float* Shortlist::write_row(const Measures& measures, float* out) const {
  out = std::copy(measures.begin(), measures.end(), out);
  return std::copy(shared_features.begin(), shared_features.end(), out);
}

void Shortlist::write_features(float* out) const {
  float* row = out;
  for (const Match& match : matches) row = write_row(measures_of(match), row);
  if (item_features_) item_features_->write(span_of(items), time_s_, out);
}

void Shortlist::write_sample(float* out) const {
  float* row = out;
  for (const Measures& measures : sample) row = write_row(measures, row);
  if (item_features_) item_features_->write(span_of(sampled_items), time_s_, out);
}

void Shortlist::check_features(const float* features, const Vector<FeatureCheck>& checks) {
  for (size_t i = 0; i < checks.size(); ++i) {
    size_t blanks = 0, outliers = 0;
    for (size_t row = 0; row < size(); ++row) {
      const float value = features[row * feature_count() + checks[i].column];
      blanks += std::isnan(value), outliers += value < checks[i].low || value > checks[i].high;
    }
    if (checks[i].is_expected && 2 * blanks > size()) missing.push_back(i);
    if (2 * outliers > size() - blanks) out_of_range.push_back(i);
  }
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
