#include "bindings/numpy.h"
#include "walking/booked_walk.h"
#include "walking/build.h"
#include "walking/meeting_points.h"

namespace shunlu {
namespace {

using LatLngPair = std::pair<double, double>;

Point point_of(LatLngPair place) { return to_space({place.first, place.second}); }

py::dict build(const Map& map, const NumpyArray<Index>& links,
               const NumpyArray<int32_t>& node_of_point, const NumpyArray<double>& lat_lng,
               const NumpyArray<uint8_t>& clear_dm) {
  WalkArrays<Vector> walk =
      build_walking_network(map, view<ImportedWalkLink>(links), view<Index>(node_of_point),
                            view<LatLng>(lat_lng), view<uint8_t>(clear_dm));
  py::dict arrays;
  walk.visit(
      [&](const char* name, auto& array) { arrays[name] = give<uint8_t>(std::move(array)); });
  return arrays;
}

std::unique_ptr<WalkingNetwork> open_network(const py::dict& arrays, const Map& map) {
  WalkArrays<Span> walk;
  walk.visit([&](const char* name, auto& span) {
    span = view<typename std::decay_t<decltype(span)>::value_type>(arrays[name].cast<py::array>());
  });
  const py::gil_scoped_release released;
  return std::make_unique<WalkingNetwork>(walk, map);
}

// Runs the query from one end of a walk, and gives the other. None if either is off the network.
std::optional<WalkPosition> run(WalkQuery& query, const Map& map, LatLngPair door,
                                const SnappedPoint& stop, double within_m, double radius_m,
                                WalkQuery::From from) {
  if (!map.walking || !(within_m >= 0)) return std::nullopt;
  const std::optional<WalkPosition> ends[] = {map.walking->door_at(point_of(door), radius_m),
                                              map.walking->stop_at(map, stop)};
  if (!ends[0] || !ends[1]) return std::nullopt;
  query.reset(*map.walking, *ends[from == WalkQuery::kStop], from, to_dm(within_m));
  return ends[from == WalkQuery::kDoor];
}

}  // namespace

void bind_walking(py::module_& module) {
  module.def("build_walking_network", &build, "map"_a, "links"_a, "node_of_point"_a, "lat_lng"_a,
             "clear_dm"_a);

  py::class_<WalkingNetwork>(module, "WalkingNetwork")
      .def(py::init(&open_network), py::keep_alive<1, 2>());
  module.def(
      "set_walking_network",
      [](Map& map, const WalkingNetwork& network) { map.walking = &network; },
      py::keep_alive<1, 2>());

  py::class_<MeetingPoints>(module, "MeetingPoints")
      .def_property_readonly("points", [](const MeetingPoints& found) {
        Vector<std::tuple<double, double, double>> points;
        for (const MeetingPoint& each : found.points) {
          const LatLng place = to_lat_lng(each.at.point);
          points.emplace_back(place.lat, place.lng, each.walk_dm / 10.0);
        }
        return points;
      });
  module.def(
      "meeting_points",
      [](const Map& map, LatLngPair door, LatLngPair other_door, double max_walk_m, double radius_m,
         double spacing_m) {
        return meeting_points(map, point_of(door), point_of(other_door), max_walk_m, radius_m,
                              spacing_m);
      },
      "map"_a, "door"_a, "other_door"_a, "max_walk_m"_a, "radius_m"_a, "spacing_m"_a = 0.0);

  module.def(
      "walk_m",
      [](const Map& map, LatLngPair door, const SnappedPoint& stop, double within_m,
         double radius_m, bool from_stop) -> std::optional<double> {
        WalkQuery query;
        const auto to = run(query, map, door, stop, within_m, radius_m,
                            from_stop ? WalkQuery::kStop : WalkQuery::kDoor);
        const int walk_dm = to ? query.walk_dm(*to) : kNoWalk;
        return walk_dm == kNoWalk ? std::nullopt : std::optional(walk_dm / 10.0);
      },
      "map"_a, "door"_a, "stop"_a, "within_m"_a, "radius_m"_a, "from_stop"_a = false);
  module.def(
      "booked_walk_m",
      [](const Map& map, LatLngPair door, const SnappedPoint& stop, double radius_m) {
        return booked_walk_m(map, point_of(door), stop, radius_m);
      },
      "map"_a, "door"_a, "stop"_a, "radius_m"_a);
  module.def(
      "walk_shape",
      [](const Map& map, LatLngPair door, const SnappedPoint& stop, double within_m,
         double radius_m) {
        WalkQuery query;
        Vector<LatLng> shape;
        if (const auto to = run(query, map, door, stop, within_m, radius_m, WalkQuery::kDoor))
          for (const Point point : query.path(*to)) shape.push_back(to_lat_lng(point));
        return give<double>(std::move(shape));
      },
      "map"_a, "door"_a, "stop"_a, "within_m"_a, "radius_m"_a);
}

}  // namespace shunlu
