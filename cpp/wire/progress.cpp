#include "wire/progress.h"

#include "book/itinerary.h"
#include "roads/stop_directions.h"
#include "wire/message.h"

namespace shunlu {
namespace {

constexpr int kPickup = 1, kDropoff = 2;

void add_plan(const Trip& trip, double now_s, Message& result) {
  const Itinerary itinerary(trip, now_s);
  Message stop;
  for (size_t i = 0; i < trip.stops.size(); ++i) {
    const Visit& visit = itinerary.visits()[i];
    const auto [place, heading_deg] = place_of(trip.map, trip.places[i + 1]);
    stop.clear();
    stop.text(1, id_of(*visit.ride));
    stop.integer(2, visit.is_pickup ? kPickup : kDropoff);
    stop.timestamp(3, visit.time_s);
    stop.place(4, place.lat, place.lng, heading_deg);
    stop.real(5, trip.stops[i].walk_m());
    result.text(4, stop.bytes());
  }
  result.timestamp(5, itinerary.arrival_s());
}

}  // namespace

std::string encode_progress(const Vector<std::string_view>& ids, const Vector<const Trip*>& trips,
                            const Vector<std::string_view>& extras, double now_s) {
  Message response, result;
  for (size_t i = 0; i < ids.size(); ++i) {
    result.clear();
    result.text(1, ids[i]);
    if (const Trip* trip = trips.at(i)) add_plan(*trip, now_s, result);
    result.merge(extras.at(i));
    response.text(1, result.bytes());
  }
  return response.take();
}

}  // namespace shunlu
