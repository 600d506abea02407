#include "wire/matches.h"

namespace shunlu {
namespace {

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

}  // namespace

std::string encode_matches(Span<Ranked> rows, const Vector<std::string_view>& ids,
                           const Common& common) {
  Message response, match;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Fit& fit = rows[i].fit;
    match.bytes.clear();
    match.text(1, common.lists_orders ? ids.at(i) : common.asker_id);
    match.text(2, common.lists_orders ? common.asker_id : ids.at(i));
    match.real(3, rows[i].placing.score);
    match.real(4, fit.detour_s);
    match.real(5, fit.detour_m);
    if (!std::isnan(fit.overlap)) match.real(6, fit.overlap);
    match.real(7, fit.shared_fraction);
    match.timestamp(8, fit.pickup_time_s);
    match.timestamp(9, fit.dropoff_time_s);
    match.integer(10, fit.pickup_index);
    match.integer(11, fit.dropoff_index);
    match.timestamp(12, fit.departure_time_s);
    match.real(13, fit.approach_s);
    match.integer(14, common.estimated);
    match.names(15, rows[i].channels, kChannelNames);
    match.names(16, rows[i].placing.demotions, common.demotion_names);
    match.timestamp(17, fit.arrival_time_s);
    response.text(1, match.bytes);
  }
  return std::move(response.bytes);
}

}  // namespace shunlu
