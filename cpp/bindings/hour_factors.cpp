#include "roads/hour_factors.h"

#include "bindings/numpy.h"

namespace shunlu {

void bind_hour_factors(py::module_& module) {
  py::class_<HourFactors>(module, "HourFactors")
      .def(py::init<double>())
      .def(py::init<const std::array<double, kHoursAWeek>&, Vector<UtcOffset>>())
      .def_readonly_static("OFFSETS_FROM_S", &HourFactors::kOffsetsFromS)
      .def_readonly_static("OFFSETS_UNTIL_S", &HourFactors::kOffsetsUntilS)
      .def("with_live_factor", &HourFactors::with_live_factor)
      .def("at", &HourFactors::at)
      .def("drive_s", &HourFactors::drive_s);
}

}  // namespace shunlu
