// An order occurs once, so it cannot have an embedding, but its type can. An order type is a
// combination of bucketed price, approach distance, onward distance and overlap.
#pragma once

#include "book/match_table.h"

namespace shunlu {

// 14 digits: five of price steps, three each of whole kilometres to the pickup and on from the
// drop-off, and three of overlap in hundredths.
int64_t order_type_code(float price_minor, float approach_m, float onward_m, float overlap,
                        float price_step_minor);

class OrderTypeEmbeddings {
 public:
  static constexpr size_t kSize = 16;
  using Embedding = std::array<float, kSize>;

  // The codes ascend.
  OrderTypeEmbeddings(Span<int64_t> codes, Span<Embedding> embeddings, float price_step_minor);

  // A code that was never seen counts as the nearest in overlap among those alike in all else.
  // Where there is none, the score is minus infinity.
  Vector<float> similarities(const MatchTable& matches, const Embedding& user_embedding) const;

 private:
  struct Slot {
    int64_t family = -1;  // a code without its overlap
    Index first = 0;      // in `nearest_`
  };

  size_t slot_of(int64_t family) const;

  float price_step_minor_;
  Vector<Slot> slots_;     // an open hash table
  Vector<Index> nearest_;  // for each family, by overlap: the row of `embeddings_`
  Vector<Embedding> embeddings_;
};

}  // namespace shunlu
