// Protobuf's wire format, for replies that Python would take too long to build.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace shunlu {

class Message {
 public:
  void integer(int field, uint64_t value) {
    varint(field << 3);
    varint(value);
  }

  void real(int field, float value) {
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    varint(field << 3 | 5);
    for (int shift = 0; shift < 32; shift += 8) bytes.push_back(static_cast<char>(bits >> shift));
  }

  void text(int field, std::string_view value) {
    varint(field << 3 | 2);
    varint(value.size());
    bytes.append(value);
  }

  // A double of Unix seconds is good to the microsecond.
  void timestamp(int field, double time_s) {
    const int64_t time_us = std::llround(time_s * 1e6);
    Message stamp;
    stamp.integer(1, time_us / 1'000'000);
    stamp.integer(2, time_us % 1'000'000 * 1000);
    text(field, stamp.bytes);
  }

  template <class Names>
  void names(int field, uint32_t bits, const Names& names) {
    for (size_t bit = 0; bit < names.size(); ++bit)
      if (bits >> bit & 1) text(field, names[bit]);
  }

  std::string bytes;

 private:
  void varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
    bytes.push_back(static_cast<char>(value));
  }
};

}  // namespace shunlu
