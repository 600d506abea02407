// Times a drive by the hours in which it is driven: the piecewise-constant speed model of Ichoua,
// Gendreau and Potvin. `map_s` is a drive's duration on the map's weights, and each real second
// uses up 1 / factor of it. So leaving later never arrives earlier.
//
// The measured part of a drive keeps the *live factor* in every hour, which gives it back the live
// speeds. It is taken to be spread evenly along the drive.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "arrays.h"
#include "roads/live_cost.h"

namespace shunlu {

inline constexpr size_t kHoursAWeek = 7 * 24;

// From this Unix time until the next such change, local time is so far ahead of UTC.
using UtcOffset = std::pair<int64_t, int64_t>;

// A span of time with one factor. Its start belongs to it, and its end does not.
struct FactorSpan {
  double start_s, end_s, factor;
};

// A traffic factor for every moment. It never changes, and is cheap to copy.
class HourFactors {
 public:
  // `offsets` cover this much. The calendar repeats after 400 years, which gives those beyond.
  static constexpr int64_t kOffsetsFromS = -2'208'988'800;   // 1900
  static constexpr int64_t kOffsetsUntilS = 16'725'225'600;  // 2500

  explicit HourFactors(double constant) : constant_(constant) {}
  // The week starts on Monday at 00:00, local time. The first offset starts at kOffsetsFromS.
  HourFactors(const std::array<double, kHoursAWeek>& factors, Vector<UtcOffset> offsets);

  HourFactors with_live_factor(double factor) const {
    HourFactors copy = *this;
    copy.live_factor_ = factor;
    return copy;
  }
  // It is 0 where nothing is measured.
  double live_factor() const { return live_factor_; }
  // How long a drive takes if one factor holds throughout.
  double scaled_s(double factor, LiveCost cost) const {
    const double whole_s = factor * cost.duration_s();
    return cost.measured_ms ? whole_s + (live_factor_ - factor) * cost.measured_ms / 1000 : whole_s;
  }

  FactorSpan span_at(double time_s) const {
    return week_ ? span_of_week(time_s) : FactorSpan{-INFINITY, INFINITY, constant_};
  }
  double at(double time_s) const { return span_at(time_s).factor; }
  // Both include the factor at `to_s`, and any live factor.
  double least(double from_s, double to_s) const {
    return week_ ? extremes(from_s, to_s).first : constant_;
  }
  double greatest(double from_s, double to_s) const {
    return week_ ? extremes(from_s, to_s).second : constant_;
  }

  // How long a drive takes, given its departure; and the inverse, given its arrival.
  double drive_s(double departure_s, double map_s, double measured_share = 0) const;
  double drive_before_s(double arrival_s, double map_s, double measured_share = 0) const;
  // Bounds on `drive_s`, whatever is measured.
  double shortest_drive_s(double departure_s, double map_s) const;
  double longest_drive_s(double departure_s, double map_s) const;

  // Bounds on the end, and on the start, of a drive that stands still for `pause_s` on its way.
  double latest_arrival_s(double departure_s, double map_s, double pause_s) const;
  double earliest_departure_s(double arrival_s, double map_s, double pause_s) const;

 private:
  struct Week;

  FactorSpan span_of_week(double time_s) const;
  std::pair<double, double> extremes(double from_s, double to_s) const;

  double blended(double factor, double measured_share) const {
    return factor + (live_factor_ - factor) * measured_share;
  }
  // `factor_of(hour's factor)` gives the drive's own.
  template <class FactorOf>
  double forward_s(double departure_s, double map_s, FactorOf factor_of) const;

  double constant_ = 1, live_factor_ = 0;
  std::shared_ptr<const Week> week_;  // null if the factor is constant
};

// One factor until `change_s`, and another from then on. It has no branches, for SIMD code.
struct TwoFactors {
  double change_s, first, second;

  double at(double time_s) const {
    const double before = first, after = second;
    return time_s < change_s ? before : after;
  }
  double drive_s(double departure_s, double map_s) const {
    return whole_s(change_s - departure_s, first, second, map_s);
  }
  double drive_before_s(double arrival_s, double map_s) const {
    return whole_s(arrival_s - change_s, second, first, map_s);
  }

 private:
  // `room_s` of the drive can lie under one factor, and the rest lies under the other.
  static double whole_s(double room_s, double factor, double other, double map_s) {
    const double some_s = room_s > 0 ? room_s : 0, all_s = factor * map_s;
    const double part_s = some_s < all_s ? some_s : all_s;
    return part_s + other * (map_s - part_s / factor);
  }
};

// Answers as its HourFactors do, and faster within the two spans from `from_s`, where most plans
// lie.
class CachedFactors {
 public:
  CachedFactors(const HourFactors& all, double from_s) : all_(&all), first_(all.span_at(from_s)) {
    second_ = is_constant() ? first_ : all.span_at(first_.end_s);
  }

  const FactorSpan& first_span() const { return first_; }
  bool is_constant() const { return first_.end_s == INFINITY; }

  // They hold from the start of the first span until `until_s`.
  TwoFactors two() const { return {first_.end_s, first_.factor, second_.factor}; }
  double until_s() const { return second_.end_s; }

  double at(double time_s) const {
    return covers(time_s, time_s) ? two().at(time_s) : all_->at(time_s);
  }

  double drive_s(double departure_s, LiveCost cost) const {
    const double map_s = cost.duration_s();
    if (cost.measured_ms) return all_->drive_s(departure_s, map_s, cost.measured_share());
    if (is_constant()) return first_.factor * map_s;
    const double whole_s = two().drive_s(departure_s, map_s);
    return covers(departure_s, departure_s + whole_s) ? whole_s : all_->drive_s(departure_s, map_s);
  }

  double drive_before_s(double arrival_s, LiveCost cost) const {
    const double map_s = cost.duration_s();
    if (std::isinf(arrival_s)) return map_s;
    if (cost.measured_ms) return all_->drive_before_s(arrival_s, map_s, cost.measured_share());
    if (is_constant()) return first_.factor * map_s;
    const double whole_s = two().drive_before_s(arrival_s, map_s);
    return covers(arrival_s - whole_s, arrival_s) ? whole_s
                                                  : all_->drive_before_s(arrival_s, map_s);
  }

 private:
  bool covers(double from_s, double to_s) const {
    return first_.start_s <= from_s && to_s < second_.end_s;
  }

  const HourFactors* all_;
  FactorSpan first_, second_;
};

}  // namespace shunlu
