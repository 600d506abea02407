#include "bindings/numpy.h"
#include "roads/build.h"
#include "roads/check.h"
#include "roads/customization.h"
#include "roads/many_to_many.h"
#include "roads/route.h"
#include "roads/snapping.h"

namespace shunlu {
namespace {

py::dict build(const NumpyArray<uint64_t>& shape_starts, const NumpyArray<double>& lat_lng,
               const NumpyArray<bool>& may_stop, const NumpyArray<Index>& start_junction,
               const NumpyArray<float>& speed_kmh, const NumpyArray<float>& end_delay_s,
               const NumpyArray<bool>& ends_only, const NumpyArray<float>& turn_factor,
               const NumpyArray<uint64_t>& forbidden_starts, const NumpyArray<Index>& forbidden) {
  const Streets streets{{view<uint64_t>(shape_starts), view<LatLng>(lat_lng)},
                        view<uint8_t>(may_stop),
                        view<Index>(start_junction),
                        view<float>(speed_kmh),
                        view<float>(end_delay_s),
                        view<uint8_t>(ends_only),
                        view<float>(turn_factor),
                        {view<uint64_t>(forbidden_starts), view<Index>(forbidden)}};
  BuiltMap map;
  {
    const py::gil_scoped_release released;
    map = build_map(streets);
  }
  py::dict arrays;
  BuiltMap::visit(
      [&](const char* name, auto& array) { arrays[name] = give<uint8_t>(std::move(array)); }, map);
  return arrays;
}

Map open_map(const py::dict& arrays, const NumpyArray<bool>& is_main) {
  Map map;
  map.is_main = view<bool>(is_main);
  Map::visit(
      [&](const char* name, auto& span) {
        span =
            view<typename std::decay_t<decltype(span)>::value_type>(arrays[name].cast<py::array>());
      },
      map);
  const py::gil_scoped_release released;
  check_map(map);
  if (map.is_main.size() != map.shapes.size()) throw py::value_error("a link has no road class");
  return map;
}

Map changed_map(const Map& own, const NumpyArray<Index>& segments,
                const NumpyArray<double>& measurements, const NumpyArray<Index>& closed_turns,
                double live_factor) {
  const auto changed = view<Index>(segments);
  const auto measured = view<Measurement>(measurements);
  const auto turns = view<std::array<Index, 2>>(closed_turns);
  if (measured.size() != changed.size()) throw py::value_error("the columns differ in length");
  const py::gil_scoped_release released;
  WeightChanges changes{{}, {turns.begin(), turns.end()}};
  changes.segments.reserve(changed.size());
  for (size_t i = 0; i < changed.size(); ++i)
    changes.segments.push_back(segment_change(own, changed[i], measured[i]));
  return with_changes(own, std::move(changes), live_factor);
}

}  // namespace

void bind_roads(py::module_& module) {
  module.def("build_map", &build, "shape_starts"_a, "lat_lng"_a, "may_stop"_a, "start_junction"_a,
             "speed_kmh"_a, "end_delay_s"_a, "ends_only"_a, "turn_factor"_a, "forbidden_starts"_a,
             "forbidden"_a);

  py::class_<LiveCost>(module, "Cost")
      .def(py::init([](double duration_s, double distance_m) {
             return LiveCost(Cost::of(duration_s, distance_m));
           }),
           "duration_s"_a, "distance_m"_a)
      .def("__add__", &LiveCost::operator+)
      .def_property_readonly("reachable", &LiveCost::reachable)
      .def_property_readonly("duration_s", &LiveCost::duration_s)
      .def_property_readonly("distance_m", &LiveCost::distance_m)
      .def_property_readonly("measured_share", &LiveCost::measured_share);

  py::class_<SnappedPoint>(module, "SnappedPoint")
      .def(py::init([](double lat, double lng) { return point_without_map({lat, lng}); }))
      .def_readonly("off_road_m", &SnappedPoint::off_road_m)
      .def_property_readonly(
          "has_heading", [](const SnappedPoint& snapped) -> bool { return snapped.has_heading; })
      .def_readonly("point", &SnappedPoint::point)
      .def_property_readonly("lat_lng", [](const SnappedPoint& snapped) {
        const LatLng place = to_lat_lng(snapped.point);
        return std::pair(place.lat, place.lng);
      });

  py::enum_<SnapTo>(module, "SnapTo")
      .value("ANY_ROAD", SnapTo::kAnyRoad)
      .value("STOP", SnapTo::kStop)
      .value("PREFER_STOP", SnapTo::kPreferStop)
      .value("MEETING_POINT", SnapTo::kMeetingPoint);

  py::class_<Map>(module, "Map")
      .def(py::init(&open_map), py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def_readwrite("top_speed_mps", &Map::top_speed_mps)
      .def("with_changes", &changed_map, "segments"_a, "measurements"_a, "closed_turns"_a,
           "live_factor"_a, PointsInto<1>())
      .def("reweighted", [](const Map& map, const SnappedPoint& point,
                            double radius_m) { return reweighted(map, point, radius_m); })
      .def(
          "snap",
          [](const Map& map, double lat, double lng, std::optional<double> heading_deg,
             double radius_m,
             SnapTo to) { return snap(map, {{lat, lng}, heading_deg, to}, radius_m); },
          "lat"_a, "lng"_a, "heading_deg"_a, "radius_m"_a, "to"_a = SnapTo::kAnyRoad)
      .def("cost", [](const Map& map, const SnappedPoint& from,
                      const SnappedPoint& to) { return live_route_cost(map, from, to); })
      .def("shape", [](const Map& map, const SnappedPoint& from,
                       const SnappedPoint& to) { return give<double>(route_shape(map, from, to)); })
      .def("timed_shape",
           [](const Map& map, const SnappedPoint& from, const SnappedPoint& to) {
             return give<double>(timed_route_shape(map, from, to));
           })
      .def("steps",
           [](const Map& map, const SnappedPoint& from, const SnappedPoint& to) {
             Vector<int64_t> segments;
             Vector<double> durations_s;
             for (const Step step : route_steps(map, from, to)) {
               segments.push_back(step.segment);
               durations_s.push_back(step.cost.duration_s());
             }
             return std::pair(give<int64_t>(std::move(segments)),
                              give<double>(std::move(durations_s)));
           })
      .def("table",
           [](const Map& map, const Vector<SnappedPoint>& origins,
              const Vector<SnappedPoint>& destinations) {
             Vector<std::array<double, 3>> cells;
             {
               const py::gil_scoped_release released;
               for (const LiveCost cost : cost_table(map, {origins.begin(), origins.end()},
                                                     {destinations.begin(), destinations.end()}))
                 cells.push_back({cost.reachable() ? cost.duration_s() : NAN,
                                  cost.reachable() ? cost.distance_m() : NAN,
                                  cost.measured_share()});
             }
             return give<double>(std::move(cells));
           })
      .def("drivable", [](const Map& map) {
        Vector<uint8_t> drivable;
        for (const Segment& segment : map.segments) drivable.push_back(segment.drivable);
        return give<bool>(std::move(drivable));
      });
}

}  // namespace shunlu
