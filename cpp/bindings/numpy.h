// Arrays between NumPy and C++, without copies.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "arrays.h"
#include "roads/snapped_point.h"

// A Point is (x, y, z) in Python.
template <>
struct pybind11::detail::type_caster<shunlu::Point> {
  PYBIND11_TYPE_CASTER(shunlu::Point, const_name("tuple[float, float, float]"));

  bool load(handle source, bool) {
    const auto [x, y, z] = source.cast<std::array<double, 3>>();
    value = {x, y, z};
    return true;
  }
  static handle cast(shunlu::Point point, return_value_policy, handle) {
    return make_tuple(point.x, point.y, point.z).release();
  }
};

// A StopPlace is (lat, lng, heading_deg), with NaN for no heading.
template <>
struct pybind11::detail::type_caster<shunlu::StopPlace> {
  PYBIND11_TYPE_CASTER(shunlu::StopPlace, const_name("tuple[float, float, float]"));

  bool load(handle source, bool) {
    const auto [lat, lng, heading_deg] = source.cast<std::array<double, 3>>();
    value = {{lat, lng}, static_cast<float>(heading_deg)};
    return true;
  }
  static handle cast(shunlu::StopPlace stop, return_value_policy, handle) {
    return make_tuple(stop.place.lat, stop.place.lng, stop.heading_deg).release();
  }
};

namespace shunlu {

namespace py = pybind11;
using namespace py::literals;

template <class T>
using NumpyArray = py::array_t<T, py::array::c_style>;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

// For work on a search's result. Getting the GIL back can take longer than the work on a small one.
class WithoutGilIfLarge {
 public:
  template <class Result>
  explicit WithoutGilIfLarge(const Result& result) {
    if (result.size() > 10'000) released_.emplace();
  }

 private:
  std::optional<py::gil_scoped_release> released_;
};

// The result points into that argument, counted from 1.
template <size_t kArgument>
using PointsInto = py::keep_alive<0, kArgument>;

// The array's bytes, read as T.
template <class T>
Span<T> view(const py::array& array) {
  if (!(array.flags() & py::array::c_style) || array.nbytes() % sizeof(T) != 0)
    throw py::value_error("the array is not a contiguous run of the expected items");
  return {static_cast<const T*>(array.data()), array.nbytes() / sizeof(T)};
}

// Hands the vector over, as rows of Scalar.
template <class Scalar, class T>
py::array give(Vector<T> items) {
  auto* owned = new Vector<T>(std::move(items));
  const py::capsule owner(owned, [](void* p) { delete static_cast<Vector<T>*>(p); });
  Vector<size_t> shape{owned->size()};
  if (sizeof(T) != sizeof(Scalar)) shape.push_back(sizeof(T) / sizeof(Scalar));
  return py::array_t<Scalar>(shape, reinterpret_cast<const Scalar*>(owned->data()), owner);
}

void bind_roads(py::module_& module);
void bind_walking(py::module_& module);
void bind_hour_factors(py::module_& module);
void bind_book(py::module_& module);
void bind_stops(py::module_& module);
void bind_tracking(py::module_& module);
void bind_ranking(py::module_& module);
void bind_assign(py::module_& module);
void bind_features(py::module_& module);
void bind_calls(py::module_& module);

}  // namespace shunlu

// A route is an array with a row for each point. As a list, a long one would hold up other threads.
template <>
struct pybind11::detail::type_caster<shunlu::Vector<shunlu::Point>> {
  PYBIND11_TYPE_CASTER(shunlu::Vector<shunlu::Point>, const_name("numpy.ndarray"));

  bool load(handle source, bool) {
    // Every trip on a map comes with an empty one.
    if (len(source) == 0) return true;
    const auto rows = shunlu::NumpyArray<double>::ensure(source);
    if (!rows || rows.ndim() != 2 || rows.shape(1) != 3) return false;
    const auto points = shunlu::view<shunlu::Point>(rows);
    value.assign(points.begin(), points.end());
    return true;
  }
  static handle cast(shunlu::Vector<shunlu::Point> points, return_value_policy, handle) {
    return shunlu::give<double>(std::move(points)).release();
  }
};
