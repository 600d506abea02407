#pragma once

#include <cmath>
#include <optional>

#include "book/order.h"
#include "features/profile_index.h"

namespace shunlu {

// A model's codes of one feature's categories, by the hashes of their words.
class CategoryCodes {
 public:
  explicit CategoryCodes(const Vector<std::pair<uint64_t, float>>& codes);

  // A word that is new to the model gets NaN.
  float operator[](uint64_t word) const {
    for (size_t at = word & mask_;; at = (at + 1) & mask_)
      if (slots_[at].first == word || slots_[at].first == 0) return slots_[at].second;
  }

 private:
  Vector<std::pair<uint64_t, float>> slots_;
  size_t mask_ = 7;
};

// Writes the features that come from a listed item: its attributes, and its owner's profiles.
class ItemFeatures {
 public:
  struct OfAttribute {
    size_t column;
    uint64_t key;
    std::optional<CategoryCodes> codes;  // none for a number
  };
  struct OfProfiles {
    std::shared_ptr<ProfileIndex> profiles;
    Vector<std::pair<size_t, size_t>> fields_and_columns;
  };

  // A row has `width` columns.
  ItemFeatures(Vector<OfAttribute> attributes, Vector<OfProfiles> profiles, size_t width);

  size_t width() const { return width_; }
  // Writes only its own columns of each item's row. A missing value is NaN.
  void write(Span<const Listing*> items, double time_s, float* rows) const;

 private:
  void write_attributes(Span<const Listing*> items, float* rows) const;

  Vector<OfAttribute> attributes_;
  Vector<OfProfiles> profiles_;
  size_t width_;
};

using ItemFeaturesPtr = std::shared_ptr<ItemFeatures>;

}  // namespace shunlu
