#include "ranking/rerank.h"

namespace shunlu {
namespace {

// It keeps a long list from taking quadratic time. Items that are alike have close scores.
constexpr size_t kComparedWithLast = 100;

float demoted(float score, float keep) { return score - (1 - keep) * std::abs(score); }

}  // namespace

Vector<Placing> rerank(const Fits& fits, const Shortlist& shortlist, Span<float> scores,
                       const Vector<Demotion>& demotions, Alike alike, size_t limit) {
  Vector<Placing> placings;
  for (Index place = 0; place < shortlist.positions.size(); ++place) {
    Placing& placing = placings.emplace_back(Placing{place, scores[place], 0});
    for (size_t i = 0; i < demotions.size(); ++i) {
      if (!demotions[i].applies[place]) continue;
      placing.score = demoted(placing.score, demotions[i].keep);
      placing.demotions |= 2u << i;
    }
  }
  const auto item = [&](Placing p) -> const Listing& {
    return *fits.items[shortlist.positions[p.place]];
  };
  const auto before = [&](Placing a, Placing b) {
    return a.score != b.score ? a.score > b.score : item(a).id < item(b).id;
  };
  const auto is_near = [&](Point a, Point b) {
    return dot(a - b, a - b) <= alike.distance_m * alike.distance_m;
  };
  const auto time_s = [&](Placing p) {
    return fits.rows[shortlist.positions[p.place]].pickup_time_s;
  };
  std::sort(placings.begin(), placings.end(), before);

  // Once `limit` have kept their scores, none below them can make the list.
  Vector<Placing> kept;
  auto next = placings.begin();
  for (; alike.keep < 1 && next != placings.end() && kept.size() < limit; ++next) {
    const auto is_alike = [&](Placing better) {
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
  std::sort(placings.begin(), next, before);
  placings.resize(std::min(placings.size(), limit));
  return placings;
}

}  // namespace shunlu
