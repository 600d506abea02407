#include "ranking/rerank.h"

namespace shunlu {
namespace {

// It keeps a long list from taking quadratic time. Items that are alike have close scores.
constexpr size_t kComparedWithLast = 100;

float demoted(float score, float keep) { return score - (1 - keep) * std::abs(score); }

}  // namespace

Vector<RerankedItem> rerank(const Shortlist& shortlist, const float* features, const float* scores,
                            const Vector<Demotion>& demotions, ExposureRule overexposed,
                            SimilarityRule alike) {
  const size_t limit = shortlist.limit, width = shortlist.feature_count();
  const auto is_misshapen = [&](const Demotion& d) { return d.applies.size() != shortlist.size(); };
  if (overexposed.viewers_column >= width ||
      std::any_of(demotions.begin(), demotions.end(), is_misshapen))
    throw std::invalid_argument("one value is needed for each place on the shortlist");
  Vector<RerankedItem> reranked_items;
  reranked_items.reserve(shortlist.size());
  for (Index place = 0; place < shortlist.size(); ++place)
    reranked_items.push_back({place, scores[place], 0});
  if (shortlist.is_sorted) return reranked_items;

  for (RerankedItem& each : reranked_items) {
    const auto demote = [&](float keep, size_t bit) {
      each.score = demoted(each.score, keep), each.demotions |= 1u << bit;
    };
    const float viewers = features[each.place * width + overexposed.viewers_column];
    if (overexposed.keep < 1 && viewers >= overexposed.min_viewers) demote(overexposed.keep, 1);
    for (size_t i = 0; i < demotions.size(); ++i)
      if (demotions[i].applies[each.place]) demote(demotions[i].keep, 2 + i);
  }
  const auto item = [&](RerankedItem p) -> const Listing& { return *shortlist.items[p.place]; };
  const auto before = [&](RerankedItem a, RerankedItem b) {
    return a.score != b.score ? a.score > b.score : item(a).id < item(b).id;
  };
  const auto is_near = [&](Point a, Point b) {
    return dot(a - b, a - b) <= alike.distance_m * alike.distance_m;
  };
  const auto time_s = [&](RerankedItem p) { return shortlist.matches[p.place].pickup_time_s; };
  std::sort(reranked_items.begin(), reranked_items.end(), before);

  // Once `limit` have kept their scores, none below them can make the list.
  Vector<RerankedItem> kept;
  auto next = reranked_items.begin();
  for (; alike.keep < 1 && next != reranked_items.end() && kept.size() < limit; ++next) {
    const auto is_alike = [&](RerankedItem better) {
      return is_near(item(better).end, item(*next).end) &&
             is_near(item(better).start, item(*next).start) &&
             std::abs(time_s(better) - time_s(*next)) <= alike.time_s;
    };
    if (std::any_of(kept.end() - std::min(kept.size(), kComparedWithLast), kept.end(), is_alike)) {
      next->score = demoted(next->score, alike.keep);
      next->demotions |= 1;
    } else {
      kept.push_back(*next);
    }
  }
  std::sort(reranked_items.begin(), next, before);
  reranked_items.resize(std::min(reranked_items.size(), limit));
  return reranked_items;
}

}  // namespace shunlu
