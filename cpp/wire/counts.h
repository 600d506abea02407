// Counts a request's fields in protobuf's wire format. Two bytes there can parse into hundreds, so
// a request that is far too large has to be refused before it is parsed.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "arrays.h"

namespace shunlu {

// A field of a message, or at the root the request itself.
struct WireField {
  std::string name;
  uint32_t number;
  bool is_repeated;
  bool is_message;
  // Of a number: its width in a packed list, where a varint's is 1. Otherwise 0.
  uint32_t packed_bytes;
  Vector<WireField> fields;  // of a message
};

struct WireLimits {
  size_t entries;      // in one list
  size_t messages;     // of one field, over all the items of the request
  size_t piece_bytes;  // see `piece_ends`
};

struct WireCount {
  bool is_malformed = false;
  // The path of the first field that passes a limit, such as "trips[3].stops".
  std::optional<std::string> too_many_entries, too_many_messages;
  // Between the request's own fields, about `piece_bytes` apart. Each piece parses by itself.
  Vector<size_t> piece_ends;
};

WireCount count_fields(const WireField& request, std::string_view bytes, WireLimits limits);

}  // namespace shunlu
