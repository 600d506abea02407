#include <variant>

#include "bindings/numpy.h"
#include "features/window.h"

namespace shunlu {
namespace {

using Sighting = std::tuple<std::variant<int64_t, std::string_view>, std::string_view, double,
                            std::optional<Window::Figures>>;

void add(Window& window, const Vector<Sighting>& sightings, double arrived_s) {
  for (const auto& [key, member, time_s, figures] : sightings)
    window.add(std::visit([](auto each) { return Window::key_of(each); }, key),
               Window::key_of(member), std::min(time_s, arrived_s),
               figures.value_or(Window::Figures{NAN, NAN}));
}

template <class Keys>
py::array read(const Window& window, const Keys& keys, double now_s) {
  Vector<Window::Reading> readings;
  readings.reserve(keys.size());
  for (const auto key : keys) readings.push_back(window.read(Window::key_of(key), now_s));
  return give<float>(std::move(readings));
}

}  // namespace

// Every method keeps the GIL, which is the window's lock.
void bind_features(py::module_& module) {
  py::class_<Window>(module, "Window")
      .def(py::init<int>())
      .def("add", &add)
      .def("read",
           [](const Window& window, const py::list& names, double now_s) {
             return read(window, names.cast<Vector<std::string_view>>(), now_s);
           })
      .def("read", [](const Window& window, const NumpyArray<int64_t>& numbers,
                      double now_s) { return read(window, view<int64_t>(numbers), now_s); })
      .def("forget", &Window::forget);
}

}  // namespace shunlu
