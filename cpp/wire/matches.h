// `repeated Match matches = 1` of matching.proto, in protobuf's wire format. Setting the fields of
// twenty matches one by one from Python takes nearly as long as finding them.
#pragma once

#include <string>

#include "ranking/ranked.h"

namespace shunlu {

// What all the matches of a response share.
struct SharedFields {
  bool lists_orders;
  std::string_view requester_id;
  const Vector<std::string_view>& demotion_names;
  bool estimated;
};

std::string encode_matches(Span<Ranked> rows, const Vector<std::string_view>& ids,
                           const SharedFields& common);

// Wraps an encoded response as the only result of a batch's response.
std::string encode_result(std::string_view response);

}  // namespace shunlu
