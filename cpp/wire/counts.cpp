#include "wire/counts.h"

#include <algorithm>

namespace shunlu {
namespace {

enum WireType { kVarint, kFixed64, kDelimited, kStartGroup, kEndGroup, kFixed32 };

struct Malformed {};
struct TooMany {
  bool is_in_one_list;
  std::string path;
};

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const uint8_t byte = bytes.front();
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fu} << shift;
    if (byte < 0x80) return value;
  }
  throw Malformed();
}

std::string_view take(std::string_view& bytes, uint64_t size) {
  if (size > bytes.size()) throw Malformed();
  const std::string_view taken = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return taken;
}

struct Record {
  uint64_t number;
  bool is_delimited;
  std::string_view payload;  // if it is delimited
};

// No request has groups, so one is an unknown field, and is taken whole.
Record take_record(std::string_view& bytes) {
  size_t open_groups = 0;
  while (true) {
    const uint64_t tag = take_varint(bytes), type = tag & 7;
    std::string_view payload;
    switch (type) {
      case kVarint:
        take_varint(bytes);
        break;
      case kFixed64:
      case kFixed32:
        take(bytes, type == kFixed64 ? 8 : 4);
        break;
      case kDelimited:
        payload = take(bytes, take_varint(bytes));
        break;
      case kStartGroup:
        ++open_groups;
        break;
      case kEndGroup:
        if (open_groups-- == 0) throw Malformed();
        break;
      default:
        throw Malformed();
    }
    if (open_groups == 0) return {tag >> 3, type == kDelimited, payload};
  }
}

size_t entries_in(const Record& record, const WireField& field) {
  if (!record.is_delimited || field.packed_bytes == 0) return 1;
  if (field.packed_bytes > 1) return record.payload.size() / field.packed_bytes;
  return std::count_if(record.payload.begin(), record.payload.end(),
                       [](uint8_t byte) { return byte < 0x80; });
}

// The counts of one field, and of those inside it.
class FieldCounter {
 public:
  explicit FieldCounter(const WireField& field) : field_(field) {
    for (const WireField& inner : field.fields) {
      if (by_number_.size() <= inner.number) by_number_.resize(inner.number + 1, kNone);
      by_number_[inner.number] = inner_.size();
      inner_.emplace_back(inner);
    }
  }

  // Takes one field of this message. `item` tells apart the entries of the nearest list around it.
  // A message that is sent twice outside a list is merged, so its lists go on growing.
  void take_field(std::string_view& bytes, size_t item, const WireLimits& limits) {
    const Record record = take_record(bytes);
    if (record.number < by_number_.size() && by_number_[record.number] != kNone)
      inner_[by_number_[record.number]].count(record, item, limits);
  }

 private:
  void count(const Record& record, size_t item, const WireLimits& limits) {
    if (field_.is_repeated) {
      entries_ = (item == item_ ? entries_ : 0) + entries_in(record, field_);
      item_ = item;
      if (entries_ > limits.entries) throw TooMany{true, field_.name};
    }
    if (!field_.is_message || !record.is_delimited) return;
    if (++messages_ > limits.messages) throw TooMany{false, field_.name};
    try {
      for (std::string_view rest = record.payload; !rest.empty();)
        take_field(rest, field_.is_repeated ? messages_ : item, limits);
    } catch (TooMany& excess) {
      const bool has_index = field_.is_repeated && excess.is_in_one_list;
      const std::string index = has_index ? "[" + std::to_string(entries_ - 1) + "]" : "";
      excess.path = field_.name + index + "." + excess.path;
      throw;
    }
  }

  const WireField& field_;
  Vector<FieldCounter> inner_;
  Vector<Index> by_number_;
  size_t item_ = 0, entries_ = 0, messages_ = 0;
};

}  // namespace

WireCount count_fields(const WireField& request, std::string_view bytes, WireLimits limits) {
  WireCount count;
  FieldCounter counter(request);
  try {
    size_t piece_start = 0;
    for (std::string_view rest = bytes; !rest.empty();) {
      counter.take_field(rest, 0, limits);
      const size_t end = bytes.size() - rest.size();
      if (rest.empty() || end - piece_start >= limits.piece_bytes)
        count.piece_ends.push_back(piece_start = end);
    }
  } catch (const Malformed&) {
    count.is_malformed = true;
  } catch (const TooMany& excess) {
    (excess.is_in_one_list ? count.too_many_entries : count.too_many_messages) = excess.path;
  }
  return count;
}

}  // namespace shunlu
