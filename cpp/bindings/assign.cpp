#include "assign/assign.h"

#include "assign/recheck.h"
#include "bindings/numpy.h"
#include "ranking/ranked.h"
#include "ranking/shortlist.h"

namespace shunlu {

void bind_assign(py::module_& module) {
  module.attr("MAX_PAIRS") = kMaxPairs;
  py::register_exception<TooManyPairs>(module, "TooManyPairs");

  py::class_<NewRider>(module, "NewRider")
      .def_readonly("order_id", &NewRider::order_id)
      .def_readonly("indices", &NewRider::indices)
      .def_readonly("points", &NewRider::points)
      .def_readonly("walks_m", &NewRider::walks_m)
      .def_readonly("detour_s", &NewRider::detour_s)
      .def_readonly("detour_m", &NewRider::detour_m)
      .def_readonly("promised_pickup_s", &NewRider::promised_pickup_s);
  py::class_<Assignment>(module, "Assignment")
      .def_readonly("trips", &Assignment::trips)
      .def_readonly("in_turn_count", &Assignment::in_turn_count)
      .def_readonly("upper_bound", &Assignment::upper_bound)
      .def_readonly("pair_count", &Assignment::pair_count)
      .def_readonly("step_count", &Assignment::step_count)
      .def_readonly("has_tried_all", &Assignment::has_tried_all);

  py::class_<OrderSelection>(module, "OrderSelection", py::release_gil_before_calling_cpp_dtor())
      .def(py::init([](const OrderBook& book, const std::optional<Vector<std::string>>& ids,
                       double from_s, double until_s, double now_s) {
             const py::gil_scoped_release released;
             return OrderSelection(book, ids, {from_s, until_s}, now_s);
           }),
           "book"_a, "ids"_a, "from_s"_a, "until_s"_a, "now_s"_a, py::keep_alive<1, 2>())
      .def_property_readonly("missing_ids", &OrderSelection::missing_ids)
      .def("may_be_in_time_for", &OrderSelection::may_be_in_time_for, "trip"_a);

  py::class_<Problem>(module, "AssignmentProblem", py::release_gil_before_calling_cpp_dtor())
      .def(py::init<Vector<TripPtr>, const OrderSelection&>(), "trips"_a, "orders"_a,
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def(
          "order_id",
          [](const Problem& problem, Index order) { return booked_id_of(problem.order(order)); },
          "order"_a)
      .def(
          "numbers",
          [](const Problem& problem, Index trip, const py::array& rows) {
            Vector<Index> numbers;
            for (const Ranked& row : view<Ranked>(rows))
              numbers.push_back(problem.orders_for(trip).numbers.at(row.match.order));
            return give<Index>(std::move(numbers));
          },
          "trip"_a, "rows"_a)
      .def_property_readonly("order_count", &Problem::order_count)
      .def("prepare", &Problem::prepare, "snap_radius_m"_a, "max_label_bytes"_a, "threads"_a,
           WithoutGil())
      .def(
          "search",
          [](const Problem& problem, Index trip) {
            return Search{[&problem, trip] { return problem.search(trip); }};
          },
          "trip"_a, PointsInto<1>())
      .def(
          "assign",
          [](const Problem& problem, double start_limit_s, double limit_s,
             std::optional<size_t> steps, uint64_t seed, size_t threads, size_t max_tree_bytes,
             double max_shift_s) {
            return assign(problem, {start_limit_s, limit_s, steps, seed, threads, max_tree_bytes,
                                    max_shift_s});
          },
          py::kw_only(), "start_limit_s"_a, "limit_s"_a, "steps"_a, "seed"_a, "threads"_a,
          "max_tree_bytes"_a, "max_shift_s"_a, WithoutGil());

  py::class_<Offer>(module, "Offer")
      .def(py::init<OrderPtr, OfferedStops, bool>(), "order"_a, "stops"_a, "is_promised"_a);
  py::class_<Rechecked>(module, "Rechecked")
      .def_readonly("outcomes", &Rechecked::outcomes)
      .def_readonly("added_s", &Rechecked::added_s);
  module.def("recheck", &recheck, "trip"_a, "offers"_a, "now_s"_a, "max_shift_s"_a,
             "snap_radius_m"_a, WithoutGil());
}

}  // namespace shunlu
