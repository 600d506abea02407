#pragma once

#include <memory>
#include <string_view>

#include "arrays.h"

namespace shunlu {

// A user's own values on an order or a trip, parsed both ways, since a later model may read each as
// a number or as a category. It is one block, with what a search reads at its start.
class Attributes {
 public:
  // The key and the word are hashes. The number is NaN for text.
  struct Entry {
    uint64_t key, word;
    double number;
  };

  // `text` is what the logs record.
  static std::shared_ptr<const Attributes> make(Span<Entry> entries, std::string_view text);

  // Attributes with the same keys in the same order have the same digest, which is never 0.
  uint64_t keys_digest() const { return keys_digest_; }
  // Returns kNone if there is no such key.
  Index position_of(uint64_t key) const;
  const float* numbers() const { return reinterpret_cast<const float*>(this + 1); }
  const uint64_t* words() const {
    return reinterpret_cast<const uint64_t*>(this + 1) + (count_ + 1) / 2;
  }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(keys() + count_), text_size_};
  }

 private:
  const uint64_t* keys() const { return words() + count_; }

  uint64_t keys_digest_;
  uint32_t count_, text_size_;
};

using AttributesPtr = std::shared_ptr<const Attributes>;

}  // namespace shunlu
