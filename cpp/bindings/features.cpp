#include <variant>

#include "bindings/numpy.h"
#include "features/window.h"

namespace shunlu {
namespace {

using Observation = std::tuple<std::variant<int64_t, std::string_view>, std::string_view, double,
                               std::optional<Window::Figures>>;

void add(Window& window, const Vector<Observation>& observations, double arrived_s) {
  for (const auto& [key, member, time_s, figures] : observations)
    window.add(std::visit([](auto each) { return Window::key_of(each); }, key),
               Window::key_of(member), std::min(time_s, arrived_s),
               figures.value_or(Window::Figures{NAN, NAN}));
}

// Fills in `width` columns of each key's row: the count, and then the means.
template <class Keys>
void read(const Window& window, const Keys& keys, double now_s, NumpyArray<float>& matrix,
          size_t column, size_t width) {
  if (matrix.ndim() != 2 || size_t(matrix.shape(0)) != keys.size() ||
      column + width > size_t(matrix.shape(1)) || width > 3)
    throw py::value_error("the matrix has no such rows and columns");
  window.read_rows(keys, now_s, matrix.mutable_data() + column, width, matrix.shape(1));
}

}  // namespace

// Every method keeps the GIL, which is the window's lock.
void bind_features(py::module_& module) {
  py::class_<Window>(module, "Window")
      .def(py::init<int>())
      .def("add", &add)
      .def(
          "read",
          [](const Window& window, const py::list& names, double now_s, NumpyArray<float> matrix,
             size_t column, size_t width) {
            read(window, names.cast<Vector<std::string_view>>(), now_s, matrix, column, width);
          },
          py::arg(), py::arg(), py::arg().noconvert(), py::arg(), py::arg())
      .def(
          "read",
          [](const Window& window, const NumpyArray<int64_t>& numbers, double now_s,
             NumpyArray<float> matrix, size_t column,
             size_t width) { read(window, view<int64_t>(numbers), now_s, matrix, column, width); },
          py::arg(), py::arg(), py::arg().noconvert(), py::arg(), py::arg())
      .def("forget", &Window::forget);
}

}  // namespace shunlu
