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
    varint(field << 3 | 5);
    fixed<uint32_t>(value);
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

  // A heading of NaN is unset.
  void place(int field, double lat, double lng, float heading_deg) {
    constexpr int kDoubleBytes = 9, kFloatBytes = 5;  // each with its tag
    const bool has_heading = !std::isnan(heading_deg);
    varint(field << 3 | 2);
    varint(2 * kDoubleBytes + (has_heading ? kFloatBytes : 0));
    varint(1 << 3 | 1);
    fixed<uint64_t>(lat);
    varint(2 << 3 | 1);
    fixed<uint64_t>(lng);
    if (has_heading) real(3, heading_deg);
  }

  template <class Names>
  void names(int field, uint32_t bits, const Names& names) {
    for (size_t bit = 0; bit < names.size(); ++bit)
      if (bits >> bit & 1) text(field, names[bit]);
  }

  std::string bytes;

 private:
  template <class Bits, class Value>
  void fixed(Value value) {
    static_assert(sizeof(Bits) == sizeof(Value));
    Bits bits;
    std::memcpy(&bits, &value, sizeof bits);
    char little_endian[sizeof bits];
    for (size_t i = 0; i < sizeof bits; ++i) little_endian[i] = static_cast<char>(bits >> 8 * i);
    bytes.append(little_endian, sizeof bits);
  }

  void varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
    bytes.push_back(static_cast<char>(value));
  }
};

}  // namespace shunlu
