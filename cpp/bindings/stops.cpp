#include "bindings/numpy.h"
#include "book/placed_rides.h"
#include "roads/stop_directions.h"

namespace shunlu {

void bind_stops(py::module_& module) {
  module.attr("SAME_STOP_M") = kSameStopM;
  module.def("facing", &facing, "map"_a, "stop"_a, "fixed"_a);
  module.def(
      "choose_directions",
      [](const Map& map, Vector<SnappedPoint> places, size_t stop_count) {
        if (stop_count >= places.size()) throw py::value_error("there are more stops than places");
        choose_directions(map, places, stop_count);
        return places;
      },
      "map"_a, "places"_a, "stop_count"_a);

  // Python has no const.
  using Shared = std::shared_ptr<CandidateStops>;
  py::class_<CandidateStops, Shared>(module, "CandidateStops")
      .def_static(
          "with_walks",
          [](const Map& map, const std::array<SnappedPoint, 2>& doors, std::array<bool, 2> has_door,
             const std::array<StopPlace, 2>& places, std::array<const MeetingPoints*, 2> points,
             float speed_mps, float weight_s_per_m) {
            const auto end = [&](End at) {
              return OrderEnd{doors[at], has_door[at], to_space(places[at].place), points[at]};
            };
            return std::const_pointer_cast<CandidateStops>(CandidateStops::of(
                map, {end(kPickup), end(kDropoff)}, {speed_mps, weight_s_per_m}));
          },
          "map"_a, "doors"_a, "has_door"_a, "places"_a, "meeting_points"_a, py::kw_only(),
          "speed_mps"_a, "weight_s_per_m"_a)
      .def("stops", [](const CandidateStops& stops, bool is_pickup) {
        const End end = is_pickup ? kPickup : kDropoff;
        Vector<std::pair<StopPlace, double>> found;
        for (size_t i = 0; i < stops.count(end); ++i)
          found.emplace_back(place_of(stops.map(), stops.point(end, i)),
                             stops.walks_dm(end)[i] / 10.0);
        return found;
      });

  py::class_<PlacedRide>(module, "PlacedRide")
      .def(py::init([](const SnappedPoint& pickup, const SnappedPoint& dropoff, LiveCost direct,
                       Shared candidates) {
        return PlacedRide{{pickup, dropoff}, direct, std::move(candidates)};
      }))
      .def("__len__", [](const PlacedRide& ride) { return ride.doors.size(); })
      .def("__getitem__", [](const PlacedRide& ride, size_t end) { return ride.doors.at(end); })
      .def("summary", [](const PlacedRide& ride) {
        const LatLng from = to_lat_lng(ride.doors[kPickup].point);
        const LatLng to = to_lat_lng(ride.doors[kDropoff].point);
        return std::tuple(from.lat, from.lng, to.lat, to.lng, ride.direct.distance_m());
      });
  module.def("place_ride", &place_ride, "map"_a, "doors"_a, "snap_radius_m"_a);
  py::class_<RidePlacer>(module, "RidePlacer")
      .def(py::init<const Map&, Vector<Doors>, double>(), py::keep_alive<1, 2>())
      .def("take", &RidePlacer::take);
}

}  // namespace shunlu
