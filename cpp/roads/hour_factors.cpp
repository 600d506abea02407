#include "roads/hour_factors.h"

#include <algorithm>
#include <stdexcept>

namespace shunlu {
namespace {

constexpr int64_t kHourS = 3600, kWeekS = kHoursAWeek * kHourS;
constexpr int64_t kCalendarCycleS = int64_t{146'097} * 24 * kHourS;
constexpr int64_t kMondayS = -3654 * kWeekS - 3 * 24 * kHourS;  // before any local time of 1900
constexpr int64_t kBlockS = 1 << 23;
// Far beyond any valid timestamp. Outside its range the factor is constant, so every loop ends.
constexpr double kLastS = 1e12;

}  // namespace

struct HourFactors::Week {
  struct Hour {
    double factor;
    int32_t same_before, same_after;  // how many adjoining hours have its factor
  };

  std::array<Hour, kHoursAWeek> hours;
  double least, greatest;
  Vector<UtcOffset> offsets;         // the last only marks the end
  Vector<uint16_t> offset_of_block;  // in force at the start of each kBlockS, to save a search
};

HourFactors::HourFactors(const std::array<double, kHoursAWeek>& factors,
                         Vector<UtcOffset> offsets) {
  if (offsets.empty() || offsets.front().first != kOffsetsFromS)
    throw std::invalid_argument("the UTC offsets do not start in 1900");
  const auto [least, greatest] = std::minmax_element(factors.begin(), factors.end());
  constant_ = *least;
  if (*least == *greatest) return;

  Week week{{}, *least, *greatest, std::move(offsets), {}};
  for (size_t hour = 0; hour < kHoursAWeek; ++hour) {
    const auto count_same = [&](size_t step) {
      int32_t count = 0;
      while (factors[(hour + (count + 1) * step) % kHoursAWeek] == factors[hour]) ++count;
      return count;
    };
    week.hours[hour] = {factors[hour], count_same(kHoursAWeek - 1), count_same(1)};
  }
  week.offsets.emplace_back(kOffsetsUntilS, 0);
  uint16_t offset = 0;
  for (int64_t start_s = kOffsetsFromS; start_s < kOffsetsUntilS; start_s += kBlockS) {
    while (week.offsets[offset + 1].first <= start_s) ++offset;
    week.offset_of_block.push_back(offset);
  }
  week_ = std::make_shared<const Week>(std::move(week));
}

FactorSpan HourFactors::span_of_week(double time_s) const {
  if (time_s < kOffsetsFromS) return {-INFINITY, kOffsetsFromS, constant_};
  if (!(time_s < kLastS)) return {kLastS, INFINITY, constant_};
  int64_t second = static_cast<int64_t>(time_s);
  second -= second > time_s;
  const int64_t cycles_s =
      second < kOffsetsUntilS ? 0
                              : ((second - kOffsetsUntilS) / kCalendarCycleS + 1) * kCalendarCycleS;
  second -= cycles_s;

  const UtcOffset* offset =
      &week_->offsets[week_->offset_of_block[(second - kOffsetsFromS) / kBlockS]];
  while (offset[1].first <= second) ++offset;
  const uint64_t local_s = second + offset->second - kMondayS;
  const Week::Hour& hour = week_->hours[local_s / kHourS % kHoursAWeek];
  const int64_t hour_start_s = second - static_cast<int64_t>(local_s % kHourS);
  const int64_t start_s = std::max(hour_start_s - hour.same_before * kHourS, offset[0].first);
  const int64_t end_s = std::min(hour_start_s + (hour.same_after + 1) * kHourS, offset[1].first);
  return {static_cast<double>(start_s + cycles_s), static_cast<double>(end_s + cycles_s),
          hour.factor};
}

std::pair<double, double> HourFactors::extremes(double from_s, double to_s) const {
  // A live factor is one of the week's.
  if (!(to_s - from_s < kWeekS)) return {week_->least, week_->greatest};
  double least = live_factor_ ? live_factor_ : INFINITY, greatest = live_factor_;
  for (FactorSpan span = span_at(from_s);; span = span_at(span.end_s)) {
    least = std::min(least, span.factor);
    greatest = std::max(greatest, span.factor);
    if (span.end_s > to_s) return {least, greatest};
  }
}

template <class FactorOf>
double HourFactors::forward_s(double departure_s, double map_s, FactorOf factor_of) const {
  if (!std::isfinite(departure_s + map_s)) return map_s;
  for (double time_s = departure_s;;) {
    const FactorSpan span = span_at(time_s);
    const double factor = factor_of(span.factor), rest_s = map_s * factor;
    if (rest_s <= span.end_s - time_s) return time_s - departure_s + rest_s;
    map_s -= (span.end_s - time_s) / factor;
    time_s = span.end_s;
  }
}

double HourFactors::drive_s(double departure_s, double map_s, double measured_share) const {
  return forward_s(departure_s, map_s, [&](double each) { return blended(each, measured_share); });
}

double HourFactors::shortest_drive_s(double departure_s, double map_s) const {
  const double cap = live_factor_ ? live_factor_ : INFINITY;
  return forward_s(departure_s, map_s, [&](double each) { return std::min(each, cap); });
}

double HourFactors::longest_drive_s(double departure_s, double map_s) const {
  return forward_s(departure_s, map_s, [&](double each) { return std::max(each, live_factor_); });
}

double HourFactors::drive_before_s(double arrival_s, double map_s, double measured_share) const {
  if (!std::isfinite(arrival_s + map_s)) return map_s;
  double time_s = arrival_s;
  // Spans start on whole seconds.
  for (FactorSpan span = span_at(time_s);; span = span_at(time_s - 0.5)) {
    const double factor = blended(span.factor, measured_share), rest_s = map_s * factor;
    if (rest_s <= time_s - span.start_s) return arrival_s - time_s + rest_s;
    map_s -= (time_s - span.start_s) / factor;
    time_s = span.start_s;
  }
}

double HourFactors::latest_arrival_s(double departure_s, double map_s, double pause_s) const {
  for (double factor = at(departure_s);;) {
    const double arrival_s = departure_s + pause_s + factor * map_s;
    const double slowest = greatest(departure_s, arrival_s);
    if (slowest <= factor) return arrival_s;
    factor = slowest;
  }
}

double HourFactors::earliest_departure_s(double arrival_s, double map_s, double pause_s) const {
  for (double factor = at(arrival_s);;) {
    const double departure_s = arrival_s - pause_s - factor * map_s;
    const double slowest = greatest(departure_s, arrival_s);
    if (slowest <= factor) return departure_s;
    factor = slowest;
  }
}

}  // namespace shunlu
