// The few matches of a search that the fine ranker scores, and all that later stages need of it.
#pragma once

#include <functional>

#include "ranking/channels.h"
#include "ranking/filter.h"
#include "ranking/sort.h"

namespace shunlu {

// Finds a requester's feasible matches. It runs only once it is asked to, so that a whole batch
// can run in one call.
struct Search {
  std::function<FeasibleMatches()> run;
};

struct ShortlistRequest {
  const Search* search;
  const MatchFilter* filter;      // null for none
  std::optional<SortBy> sort_by;  // in place of the channels, and of re-ranking
  const ShortlistConfig* config;
  size_t limit;
  Requester requester;
};

// It holds copies of its matches, so that each search of a batch reuses the memory of the last.
struct Shortlist {
  explicit Shortlist(const ShortlistRequest& request);

  size_t size() const { return matches.size(); }
  size_t feature_count() const { return kMeasureNames.size() + shared_features.size(); }
  // Each writes a row for each match: its measures, and then the shared features and its item's.
  void write_features(float* out) const;
  void write_sample(float* out) const;
  // Finds the features that are missing, or out of range, in most rows of `write_features`.
  void check_features(const float* features, const Vector<FeatureCheck>& checks);

  // By place on the shortlist.
  Vector<Match> matches;
  Vector<const Listing*> items;
  Vector<uint8_t> channels;  // bits, by kChannelNames

  size_t limit;
  bool is_sorted;
  Vector<float> shared_features;
  // For training the coarse ranker: half spread evenly over all the matches, and half over these.
  Vector<Measures> sample;
  Vector<const Listing*> sampled_items;
  Vector<size_t> missing, out_of_range;   // positions among the checks
  size_t feasible_count, filtered_count;  // those that pass the filter, and the others
  decltype(FeasibleMatches::rejected) rejected;
  decltype(FeasibleMatches::stage_s) stage_s;
  decltype(FeasibleMatches::pins) pins;

 private:
  void choose(const MatchTable& feasible, const ShortlistRequest& request);
  float* write_row(const Measures& measures, float* out) const;

  ItemFeaturesPtr item_features_;
  double time_s_;
};

// Each request has the thread's whole budget. One that exceeds it gets no shortlist.
Vector<std::optional<Shortlist>> make_shortlists(const Vector<ShortlistRequest>& requests);

}  // namespace shunlu
