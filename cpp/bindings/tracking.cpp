#include "book/tracking.h"

#include "bindings/numpy.h"

// A Track is a tuple of its fields in Python, in the order of `items.Track`.
template <>
struct pybind11::detail::type_caster<shunlu::Track> {
  PYBIND11_TYPE_CASTER(shunlu::Track, const_name("tuple"));

  using Maybe = std::optional<double>;

  bool load(handle source, bool) {
    const auto [lat, lng, heading_deg, heard_s, at_stop_since_s, setback_m, is_held, is_off_road] =
        source.cast<std::tuple<double, double, Maybe, double, Maybe, double, bool, bool>>();
    value = {{lat, lng}, heading_deg, heard_s, at_stop_since_s, setback_m, is_held, is_off_road};
    return true;
  }
  static handle cast(const shunlu::Track& track, return_value_policy, handle) {
    return pybind11::make_tuple(track.place.lat, track.place.lng, track.heading_deg, track.heard_s,
                                track.at_stop_since_s, track.setback_m, track.is_held,
                                track.is_off_road)
        .release();
  }
};

namespace shunlu {

void bind_tracking(py::module_& module) {
  py::class_<Tracker>(module, "Tracker")
      .def(py::init<>())
      .def(py::init<const Map&, double>(), "map"_a, "snap_radius_m"_a, py::keep_alive<1, 2>())
      .def("match",
           [](const Tracker& tracker, const SnappedPoint& start, const SnappedPoint* end,
              double lat, double lng, std::optional<double> heading_deg, double time_s,
              const std::optional<Track>& previous) {
             return tracker.match({start, end}, {{lat, lng}, heading_deg, time_s}, previous);
           })
      .def("at_start", &Tracker::at_start, "start"_a, "time_s"_a, "previous"_a)
      .def(
          "position",
          [](const Tracker& tracker, const SnappedPoint& start, const SnappedPoint* end,
             const Track& track) { return tracker.position({start, end}, track); },
          "start"_a, "end"_a, "track"_a)
      .def("moved", &Tracker::moved, "before"_a, "passed"_a, "track"_a, "time_s"_a, "start_cell"_a);
}

}  // namespace shunlu
