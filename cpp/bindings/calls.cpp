// What keeps one call from holding up the others.
#include "bindings/numpy.h"
#include "book/deadline.h"
#include "wire/counts.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace shunlu {
namespace {

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace

void bind_calls(py::module_& module) {
  py::register_exception<DeadlineExceeded>(module, "DeadlineExceeded");
  module.def("check_deadline", &check_deadline, "ahead_s"_a);
  module.def("renew_budget", &renew_budget);

  module.def("trim_heap", &trim_heap, WithoutGil());

  py::class_<Deadline>(module, "Deadline")
      .def(py::init<double>(), "budget_s"_a)
      .def("cancel", &Deadline::cancel)
      .def("run", [](const Deadline& deadline, const py::function& work) {
        const Deadline::Scope scope(deadline);
        return work();
      });

  py::class_<WireCount>(module, "WireCount")
      .def_readonly("is_malformed", &WireCount::is_malformed)
      .def_readonly("too_many_entries", &WireCount::too_many_entries)
      .def_readonly("too_many_messages", &WireCount::too_many_messages)
      .def_readonly("piece_ends", &WireCount::piece_ends);

  py::class_<WireField>(module, "WireField")
      .def(py::init<std::string, uint32_t, bool, bool, uint32_t, Vector<WireField>>(), "name"_a,
           "number"_a, "is_repeated"_a, "is_message"_a, "packed_bytes"_a, "fields"_a)
      .def(
          "count",
          [](const WireField& request, std::string_view bytes, size_t max_entries,
             size_t max_messages, size_t piece_bytes) {
            return count_fields(request, bytes, {max_entries, max_messages, piece_bytes});
          },
          "raw"_a, "max_entries"_a, "max_messages"_a, "piece_bytes"_a, WithoutGil());
}

}  // namespace shunlu
