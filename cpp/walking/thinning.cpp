#include "walking/thinning.h"

#include <algorithm>

namespace shunlu {
namespace {

// So few spots are all kept.
constexpr size_t kFewSpots = 24;
// A spot this near a chosen one repeats it.
constexpr double kRepeatOnRoadM = 5, kRepeatM = 0.25;
// The rounds choose more for a longer walk than this, in step with its area and up to a limit.
constexpr double kUsualWalkM = 300, kMostScale = 2.5;
constexpr double kMainRoadWeight = 2;
// Spots at one place, on roads at a right angle, count as this share of the longest walk apart.
constexpr double kRightAngleGap = 0.6;

// One round of weighted farthest-point sampling. Lengths are shares of the longest walk.
struct Round {
  int candidates;     // a spot on a two-way main road makes two
  double widest_gap;  // a spot gains nothing by being further than this from those chosen
};

// The first round finds the ways out, which decide whether a pair fits. The second finds the
// nearest point of each road, which keeps walks short.
enum { kWaysOut, kShortWalks };
constexpr Round kRounds[] = {{15, 1}, {6, 0.5}};

struct Sample {
  Spot spot;
  Point heading;  // a unit vector, in which a car may drive
  bool is_two_way;
  bool is_repeat;
  // By round. Both are squared.
  double weight2[2];
  double gap2[2];  // to the nearest spot that is chosen
};

class Sampler {
 public:
  Sampler(const Map& map, Point door, Point other_door, int longest_dm, const Vector<Spot>& spots)
      : map_(map), longest_m_(std::max(0.1 * longest_dm, 1.0)) {
    const double line_m = length(other_door - door);
    samples_.reserve(spots.size());
    for (const Spot& spot : spots) {
      const Segment* const both = &map.segments[2 * spot.at.link];
      Sample sample{spot,
                    spot.at.line * ((both[0].drivable ? 1 : -1) / length(spot.at.line)),
                    both[0].drivable && both[1].drivable,
                    false,
                    {},
                    {}};
      const double walk = 0.1 * spot.walk_dm / longest_m_;
      const double towards = (line_m - length(other_door - spot.at.point)) / longest_m_;
      const double weights[] = {walk, spot.kind == Spot::kNearest ? std::exp(-walk) : 0};
      for (const int round : {kWaysOut, kShortWalks}) {
        const double weight =
            weights[round] * std::exp(towards) * (map.is_main[spot.at.link] ? kMainRoadWeight : 1);
        sample.weight2[round] = weight * weight;
        sample.gap2[round] = kRounds[round].widest_gap * kRounds[round].widest_gap;
      }
      samples_.push_back(sample);
    }
  }

  void take_all(Spot::Kind kind) {
    for (size_t i = chosen_; i < samples_.size(); ++i)
      if (samples_[i].spot.kind == kind && !samples_[i].is_repeat) take(i);
  }

  void take_best(int round) {
    const double scale = std::clamp(std::pow(longest_m_ / kUsualWalkM, 2), 1.0, kMostScale);
    for (int left = int(scale * kRounds[round].candidates); left > 0;) {
      size_t best = 0;
      double best_score = 0;
      for (size_t i = chosen_; i < samples_.size(); ++i) {
        const double score = samples_[i].weight2[round] * samples_[i].gap2[round];
        if (score <= best_score || samples_[i].is_repeat) continue;
        best = i;
        best_score = score;
      }
      if (!(best_score > 0)) return;
      const Spot spot = samples_[best].spot;
      const bool is_two_way = samples_[best].is_two_way, is_main = map_.is_main[spot.at.link];
      take(best);
      // Where a car cannot turn round, it drives the whole link. So the rider need not walk along.
      const bool walks_in_vain = spot.kind == Spot::kFurthest && (is_main || !is_two_way);
      if (!walks_in_vain || replace_with_nearest()) left -= 1 + (is_two_way && is_main);
    }
  }

  void copy_chosen(Vector<Spot>& spots) const {
    spots.clear();
    for (size_t i = 0; i < chosen_; ++i)
      if (!samples_[i].is_repeat) spots.push_back(samples_[i].spot);
  }

 private:
  // Replaces the spot just taken with the nearest of its link. It is false if that adds none.
  bool replace_with_nearest() {
    const size_t furthest = chosen_ - 1;
    size_t nearest = furthest;
    for (size_t i = 0; i < samples_.size(); ++i) {
      const Spot& spot = samples_[i].spot;
      if (spot.at.link == samples_[furthest].spot.at.link && !samples_[i].is_repeat &&
          spot.walk_dm < samples_[nearest].spot.walk_dm)
        nearest = i;
    }
    if (nearest == furthest) return true;
    samples_[furthest].is_repeat = true;
    if (nearest < chosen_) return false;
    take(nearest);
    return true;
  }

  void take(size_t index) {
    std::swap(samples_[chosen_], samples_[index]);
    const Sample& taken = samples_[chosen_++];
    const double per_m2 = 1 / (longest_m_ * longest_m_);
    for (size_t i = chosen_; i < samples_.size(); ++i) {
      Sample& other = samples_[i];
      const Point apart = other.spot.at.point - taken.spot.at.point;
      const bool is_on_its_road =
          other.spot.at.link == taken.spot.at.link && other.spot.kind != Spot::kFootpath;
      const double same_m = is_on_its_road ? kRepeatOnRoadM : kRepeatM;
      other.is_repeat |= dot(apart, apart) < same_m * same_m;

      // A spot stands in for another only as far as the same cars pass both.
      double cosine = dot(other.heading, taken.heading);
      if (taken.is_two_way || other.is_two_way) cosine = std::abs(cosine);
      if (other.is_two_way && !taken.is_two_way) cosine = std::min(cosine, 0.5);
      const double gap2 =
          dot(apart, apart) * per_m2 + (1 - cosine) * kRightAngleGap * kRightAngleGap;
      other.gap2[kWaysOut] = std::min(other.gap2[kWaysOut], gap2);
      if (taken.spot.walk_dm <= other.spot.walk_dm)
        other.gap2[kShortWalks] = std::min(other.gap2[kShortWalks], gap2);
    }
  }

  const Map& map_;
  const double longest_m_;
  Vector<Sample> samples_;  // the chosen ones first
  size_t chosen_ = 0;
};

}  // namespace

void thin_spots(const Map& map, Point door, Point other_door, int longest_dm, Vector<Spot>& spots) {
  Sampler sampler(map, door, other_door, longest_dm, spots);
  sampler.take_all(Spot::kFootpath);
  const auto is_on_footpath = [](const Spot& spot) { return spot.kind == Spot::kFootpath; };
  if (spots.size() - std::count_if(spots.begin(), spots.end(), is_on_footpath) <= kFewSpots) {
    for (const Spot::Kind kind : {Spot::kNearest, Spot::kFurthest}) sampler.take_all(kind);
  } else {
    for (const int round : {kWaysOut, kShortWalks}) sampler.take_best(round);
  }
  sampler.copy_chosen(spots);
}

}  // namespace shunlu
