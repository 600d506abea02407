#include "wire/matches.h"

#include "wire/message.h"

namespace shunlu {

std::string encode_matches(Span<Ranked> rows, const Vector<std::string_view>& ids,
                           const SharedFields& common) {
  Message response, message;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Match& match = rows[i].match;
    message.clear();
    message.text(1, common.lists_orders ? ids.at(i) : common.requester_id);
    message.text(2, common.lists_orders ? common.requester_id : ids.at(i));
    message.real(3, rows[i].reranked.score);
    message.real(4, match.detour_s);
    message.real(5, match.detour_m);
    if (!std::isnan(match.overlap)) message.real(6, match.overlap);
    message.real(7, match.shared_fraction);
    message.timestamp(8, match.pickup_time_s);
    message.timestamp(9, match.dropoff_time_s);
    message.integer(10, match.pickup_index);
    message.integer(11, match.dropoff_index);
    message.timestamp(12, match.departure_time_s);
    message.real(13, match.approach_s);
    message.integer(14, common.estimated);
    message.names(15, rows[i].channels, kChannelNames);
    message.names(16, rows[i].reranked.demotions, common.demotion_names);
    message.timestamp(17, match.arrival_time_s);
    for (const End end : kEnds) {
      const auto& [place, heading_deg] = rows[i].stops[end];
      message.place(18 + end, place.lat, place.lng, heading_deg);
    }
    message.real(20, match.pickup_walk_m);
    message.real(21, match.dropoff_walk_m);
    response.text(1, message.bytes());
  }
  return response.take();
}

std::string encode_result(std::string_view response) {
  Message result, batch;
  result.text(1, response);
  batch.text(1, result.bytes());
  return batch.take();
}

}  // namespace shunlu
