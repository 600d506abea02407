#pragma once

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "arrays.h"

namespace shunlu {

// Finds a user's profile as of a time. It copies the arrays of features/profiles.py, whose rows are
// sorted by user and then by time. A user is a hash, so its high bits say nearly where its rows
// are.
class ProfileIndex {
 public:
  ProfileIndex(Span<uint64_t> users, Span<double> known_s, Span<float> values, size_t width)
      : users_(users.begin(), users.end()),
        known_s_(known_s.begin(), known_s.end()),
        values_(values.begin(), values.end()),
        width_(width) {
    if (known_s.size() != users.size() || values.size() != users.size() * width ||
        !std::is_sorted(users.begin(), users.end()))
      throw std::invalid_argument("the profiles' arrays do not agree");
    while (size_t{1} << (64 - shift_) < users.size()) --shift_;
    starts_.resize((size_t{1} << (64 - shift_)) + 1);
    for (const uint64_t user : users) ++starts_[(user >> shift_) + 1];
    for (size_t i = 1; i < starts_.size(); ++i) starts_[i] += starts_[i - 1];
  }

  size_t width() const { return width_; }

  // Returns the user's last row from before that time, or null. User 0 has none.
  const float* find(uint64_t user, double time_s) const {
    const size_t bucket = user >> shift_;
    for (size_t row = starts_[bucket + 1]; user != 0 && row-- > starts_[bucket];)
      if (users_[row] == user && known_s_[row] < time_s) return &values_[row * width_];
    return nullptr;
  }

  // Writes such a row for each user, or one of NaN.
  void write(Span<uint64_t> users, Span<double> times_s, float* rows) const {
    for (size_t i = 0; i < users.size(); ++i) {
      const float* const found = find(users[i], times_s[i]);
      rows = found ? std::copy_n(found, width_, rows) : std::fill_n(rows, width_, NAN);
    }
  }

 private:
  Vector<uint64_t> users_;
  Vector<double> known_s_;
  Vector<float> values_;
  size_t width_;
  int shift_ = 63;
  Vector<Index> starts_;
};

}  // namespace shunlu
