#include "ranking/rerank.h"

namespace shunlu {
namespace {

// It keeps a long list from taking quadratic time. Items that are alike have close scores.
constexpr size_t kComparedWithLast = 100;

float demoted(float score, float keep) { return score - (1 - keep) * std::abs(score); }

}  // namespace

Vector<RerankedItem> rerank(const Shortlist& shortlist, Span<float> scores,
                            const Vector<Demotion>& demotions, SimilarityRule alike, size_t limit) {
  const auto is_misshapen = [&](const Demotion& d) { return d.applies.size() != shortlist.size(); };
  if (scores.size() != shortlist.size() ||
      std::any_of(demotions.begin(), demotions.end(), is_misshapen))
    throw std::invalid_argument("one value is needed for each place on the shortlist");
  Vector<RerankedItem> reranked_items;
  reranked_items.reserve(shortlist.size());
  for (Index place = 0; place < shortlist.positions.size(); ++place) {
    RerankedItem& reranked = reranked_items.emplace_back(RerankedItem{place, scores[place], 0});
    for (size_t i = 0; i < demotions.size(); ++i) {
      if (!demotions[i].applies[place]) continue;
      reranked.score = demoted(reranked.score, demotions[i].keep);
      reranked.demotions |= 2u << i;
    }
  }
  const auto item = [&](RerankedItem p) -> const Listing& { return shortlist.item(p.place); };
  const auto before = [&](RerankedItem a, RerankedItem b) {
    return a.score != b.score ? a.score > b.score : item(a).id < item(b).id;
  };
  const auto is_near = [&](Point a, Point b) {
    return dot(a - b, a - b) <= alike.distance_m * alike.distance_m;
  };
  const auto time_s = [&](RerankedItem p) { return shortlist.match(p.place).pickup_time_s; };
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
