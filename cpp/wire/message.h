// Protobuf's wire format, for replies that Python would take too long to build.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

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
    merge(value);
  }

  // Adds fields that are encoded already.
  void merge(std::string_view fields) {
    std::copy(fields.begin(), fields.end(), room(fields.size()));
    size_ += fields.size();
  }

  // A double of Unix seconds is good to the microsecond.
  void timestamp(int field, double time_s) {
    const int64_t time_us = std::llround(time_s * 1e6);
    varint(field << 3 | 2);
    // Its length takes one byte.
    const size_t start = size_;
    varint(0);
    integer(1, time_us / 1'000'000);
    integer(2, time_us % 1'000'000 * 1000);
    buffer_[start] = static_cast<char>(size_ - start - 1);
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

  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void clear() { size_ = 0; }
  std::string take() { return buffer_.resize(std::exchange(size_, 0)), std::move(buffer_); }

 private:
  template <class Bits, class Value>
  void fixed(Value value) {
    static_assert(sizeof(Bits) == sizeof(Value));
    Bits bits;
    std::memcpy(&bits, &value, sizeof bits);
    char* const out = room(sizeof bits);
    for (size_t i = 0; i < sizeof bits; ++i) out[i] = static_cast<char>(bits >> 8 * i);
    size_ += sizeof bits;
  }

  void varint(uint64_t value) {
    char* out = room(10);
    for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
    *out++ = static_cast<char>(value);
    size_ = out - buffer_.data();
  }

  // Appending to a string would check its capacity for each byte.
  char* room(size_t count) {
    if (size_ + count > buffer_.size()) buffer_.resize(2 * (size_ + count) + 256);
    return buffer_.data() + size_;
  }

  std::string buffer_;
  size_t size_ = 0;
};

}  // namespace shunlu
