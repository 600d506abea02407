#include "ranking/item_features.h"

#include <utility>

namespace shunlu {
namespace {

// Items lie all over the book, and each points to its attributes, so both are fetched ahead.
constexpr size_t kItemsAhead = 24, kAttributesAhead = 12;
// The positions of the model's keys are remembered for this many sets of keys.
constexpr size_t kKeySets = 32;

}  // namespace

CategoryCodes::CategoryCodes(const Vector<std::pair<uint64_t, float>>& codes) {
  // A sparse table seldom needs a second probe, which would be a mispredicted branch.
  while (mask_ < 4 * codes.size() || mask_ < 255) mask_ = 2 * mask_ + 1;
  slots_.assign(mask_ + 1, {0, NAN});
  for (const auto& code : codes) {
    size_t at = code.first & mask_;
    while (slots_[at].first != 0) at = (at + 1) & mask_;
    slots_[at] = code;
  }
}

ItemFeatures::ItemFeatures(Vector<OfAttribute> attributes, Vector<OfProfiles> profiles,
                           size_t width)
    : attributes_(std::move(attributes)), profiles_(std::move(profiles)), width_(width) {
  bool is_valid = true;
  for (const OfAttribute& each : attributes_) is_valid &= each.column < width;
  for (const OfProfiles& each : profiles_)
    for (const auto& [field, column] : each.fields_and_columns)
      is_valid &= each.profiles && field < each.profiles->width() && column < width;
  if (!is_valid) throw std::invalid_argument("a feature lies outside its row");
}

void ItemFeatures::write(Span<const Listing*> items, double time_s, float* rows) const {
  if (!attributes_.empty()) write_attributes(items, rows);
  for (const auto& [profiles, fields_and_columns] : profiles_) {
    for (size_t i = 0; i < items.size() && !fields_and_columns.empty(); ++i) {
      if (i + kItemsAhead < items.size()) __builtin_prefetch(&items[i + kItemsAhead]->owner_key);
      const float* const found = profiles->find(items[i]->owner_key, time_s);
      for (const auto& [field, column] : fields_and_columns)
        rows[i * width_ + column] = found ? found[field] : NAN;
    }
  }
}

void ItemFeatures::write_attributes(Span<const Listing*> items, float* rows) const {
  const size_t count = attributes_.size();
  uint64_t digests[kKeySets] = {};
  Vector<Index> all_positions(kKeySets * count);
  for (size_t i = 0; i < items.size(); ++i, rows += width_) {
    if (i + kItemsAhead < items.size()) __builtin_prefetch(&items[i + kItemsAhead]->attributes);
    if (i + kAttributesAhead < items.size())
      if (const auto* ahead = items[i + kAttributesAhead]->attributes.get())
        for (const size_t at : {0, 64, 128})
          __builtin_prefetch(reinterpret_cast<const char*>(ahead) + at);

    const Attributes* const own = items[i]->attributes.get();
    if (!own) {
      for (const OfAttribute& each : attributes_) rows[each.column] = NAN;
      continue;
    }
    const size_t slot = (own->keys_digest() >> 32) % kKeySets;
    Index* const positions = &all_positions[slot * count];
    if (std::exchange(digests[slot], own->keys_digest()) != own->keys_digest())
      for (size_t n = 0; n < count; ++n) positions[n] = own->position_of(attributes_[n].key);
    const float* const numbers = own->numbers();
    const uint64_t* const words = own->words();
    for (size_t n = 0; n < count; ++n) {
      const auto& [column, key, codes] = attributes_[n];
      const Index at = positions[n];
      rows[column] = at == kNone ? NAN : codes ? (*codes)[words[at]] : numbers[at];
    }
  }
}

}  // namespace shunlu
