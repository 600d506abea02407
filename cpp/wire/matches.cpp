#include "wire/matches.h"

#include "wire/message.h"

namespace shunlu {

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
