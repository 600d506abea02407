#include "bindings/numpy.h"
#include "book/order_book.h"
#include "book/trip_book.h"
#include "wire/progress.h"

namespace shunlu {
namespace {

using Seconds = std::optional<double>;
using Texts = Vector<std::string>;

void bind_items(py::module_& module) {
  module.attr("MAX_STOPS") = kMaxStops;

  py::class_<Person, PersonPtr>(module, "Person")
      .def(py::init([](std::string id, Texts blocked_ids, Texts offered_tags, Texts required_tags,
                       Texts required_car_tags) {
        return Person{std::move(id), Names(std::move(blocked_ids)), Names(std::move(offered_tags)),
                      Names(std::move(required_tags)), Names(std::move(required_car_tags))};
      }));

  py::class_<Listing>(module, "Listing")
      .def(py::init([](std::string id, const SnappedPoint& start, const SnappedPoint& end,
                       int64_t start_cell, int64_t end_cell) {
        return Listing{std::move(id), start.point, end.point, start_cell, end_cell};
      }));

  py::class_<Order, OrderPtr>(module, "Order")
      .def(py::init<Listing, SnappedPoint, SnappedPoint, Cost, std::string, double, double, double,
                    double, float, std::optional<float>, Seconds, uint8_t, float, bool, PersonPtr,
                    bool>());

  py::class_<Limits>(module, "Limits")
      .def(py::init<double, double, double, double, double, double>(), "max_wait_s"_a,
           "extra_ride_share"_a, "extra_ride_base_s"_a, "min_ride_m"_a, "max_ride_m"_a,
           "max_silence_s"_a);

  py::class_<Stop>(module, "Stop").def(py::init<Index, bool>());

  py::class_<Trip, TripPtr>(module, "Trip")
      .def(py::init<Listing, bool, Vector<SnappedPoint>, Vector<Cost>, Vector<Stop>,
                    Vector<OrderPtr>, Cost, Cost, double, double, double, bool, double, double,
                    double, int, Limits, PersonPtr, Vector<Point>, Vector<Station>, double, double,
                    double>(),
           "listing"_a, "is_regular"_a, "places"_a, "legs"_a, "stops"_a, "booked"_a, "solo"_a,
           "driven"_a, "earliest_s"_a, "latest_s"_a, "opens_s"_a, "is_under_way"_a,
           "traffic_factor"_a, "max_detour_s"_a, "max_approach_s"_a, "seats"_a, "limits"_a,
           "driver"_a, "route"_a, "stations"_a, "arrive_by_s"_a, "heard_s"_a, "at_stop_since_s"_a)
      .def_readonly("places", &Trip::places)
      .def_property_readonly("points",
                             [](const Trip& trip) {
                               Vector<Point> points;
                               for (const SnappedPoint& place : trip.places)
                                 points.push_back(place.point);
                               return give<double>(std::move(points));
                             })
      .def_readonly("earliest_s", &Trip::earliest_s)
      .def_readonly("latest_s", &Trip::latest_s)
      .def_property_readonly("closes_s", &Trip::closes_s)
      .def_readonly("route", &Trip::route)
      .def_readonly("stations", &Trip::stations)
      .def_readonly("traffic_factor", &Trip::traffic_factor)
      .def_readonly("max_approach_s", &Trip::max_approach_s)
      .def_property_readonly("has_destination", &Trip::has_destination)
      .def_property_readonly("remaining", &Trip::remaining)
      .def_property_readonly("detour_s", &Trip::detour_s)
      .def_property_readonly("spare_s", &Trip::spare_s)
      .def_property_readonly("expires_s", &Trip::expires_s);
}

// Unmapping hundreds of megabytes takes tens of milliseconds.
struct DeleteResult {
  template <class Result>
  void operator()(Result* result) const {
    const WithoutGilIfLarge released(*result);
    delete result;
  }
};

void bind_results(py::module_& module) {
  PYBIND11_NUMPY_DTYPE(Match, detour_s, detour_m, overlap, shared_fraction, departure_time_s,
                       pickup_time_s, dropoff_time_s, arrival_time_s, approach_s, approach_m,
                       onward_m, ride_s, ride_m, driver_delay_s, rider_delay_s, solo_s, price_minor,
                       price_per_detour_s, pickup_index, dropoff_index);
  module.attr("REASONS") = kReasonNames;
  module.attr("STAGES") = kStageNames;

  py::class_<Obstacle>(module, "Obstacle")
      .def_property_readonly(
          "reason", [](const Obstacle& o) { return kReasonNames[static_cast<size_t>(o.reason)]; })
      .def_readonly("figure", &Obstacle::figure)
      .def_readonly("limit", &Obstacle::limit)
      .def_readonly("order_id", &Obstacle::order_id)
      .def_readonly("other_order_id", &Obstacle::other_order_id)
      .def_readonly("tag", &Obstacle::tag);

  py::class_<FeasibleMatches, std::unique_ptr<FeasibleMatches, DeleteResult>>(module,
                                                                              "FeasibleMatches")
      .def_property_readonly("rows",
                             [](const py::object& self) {
                               const auto& rows = self.cast<const FeasibleMatches&>().rows;
                               return py::array_t<Match>(rows.size(), rows.data(), self);
                             })
      .def_readonly("rejected", &FeasibleMatches::rejected)
      .def_readonly("stage_s", &FeasibleMatches::stage_s)
      .def("__len__", &FeasibleMatches::size)
      .def("ids", [](const FeasibleMatches& matches) {
        Vector<std::string_view> ids;
        for (const Listing* item : matches.items) ids.push_back(item->id);
        return ids;
      });

  py::class_<Itinerary>(module, "Itinerary")
      .def(py::init<const Trip&, double>(), py::keep_alive<1, 2>())
      .def_property_readonly("arrival_s", &Itinerary::arrival_s)
      .def_property_readonly("departure_s", &Itinerary::departure_s)
      .def_property_readonly("stop_times_s",
                             [](const Itinerary& itinerary) {
                               Vector<double> times_s;
                               for (const Visit& visit : itinerary.visits())
                                 times_s.push_back(visit.time_s);
                               return times_s;
                             })
      .def("silence", &Itinerary::silence)
      .def("broken_limits", &Itinerary::broken_limits);
  module.def("broken_limits", &broken_limits, "trips"_a, "now_s"_a);
  module.def(
      "encode_progress",
      [](const Vector<std::string_view>& ids, const Vector<const Trip*>& trips,
         const Vector<std::string_view>& extras,
         double now_s) { return py::bytes(encode_progress(ids, trips, extras, now_s)); },
      "ids"_a, "trips"_a, "extras"_a, "now_s"_a);

  py::class_<Pairs, std::unique_ptr<Pairs, DeleteResult>>(module, "Pairs")
      .def(py::init(&all_pairs), py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("geometry",
           [](const Pairs& pairs) {
             auto geometry = [&] {
               const py::gil_scoped_release released;
               return pairs.geometry();
             }();
             return py::make_tuple(give<double>(std::move(geometry.route_points)),
                                   give<double>(std::move(geometry.stations)),
                                   give<int64_t>(std::move(geometry.trips)),
                                   give<double>(std::move(geometry.rides)));
           })
      .def_property_readonly("is_measured", &Pairs::is_measured)
      .def("route", &Pairs::route)
      .def("estimate",
           [](Pairs& pairs, const NumpyArray<double>& metres, double speed_mps) {
             const auto lengths_m = view<double>(metres);
             const WithoutGilIfLarge released(pairs);
             pairs.estimate(lengths_m, speed_mps);
           })
      .def("feasible_matches", &Pairs::matches, WithoutGil(), PointsInto<1>())
      .def("obstacles", &Pairs::obstacles);
}

// Writes keep the GIL: they take a microsecond, and getting it back can take far longer.
template <class Book>
py::class_<Book> bind_shared(py::module_& module, const char* name) {
  return py::class_<Book>(module, name)
      .def(py::init())
      .def("put", &Book::put)
      .def("remove", &Book::remove)
      .def("expire", &Book::expire, WithoutGil())
      .def("__len__", &Book::size)
      .def("__contains__", &Book::contains);
}

}  // namespace

void bind_book(py::module_& module) {
  bind_items(module);
  bind_results(module);

  bind_shared<OrderBook>(module, "OrderBook")
      .def(
          "search",
          [](const OrderBook& book, const Map& map, const Vector<TripPtr>& days,
             const NumpyArray<bool>& covered, double now_s) {
            const auto cells = view<bool>(covered);
            const py::gil_scoped_release released;
            return book.search(map, days, cells, now_s);
          },
          PointsInto<1>())
      .def(
          "recall",
          [](const OrderBook& book, const Vector<TripPtr>& days, const NumpyArray<bool>& covered,
             double now_s) {
            const auto cells = view<bool>(covered);
            const py::gil_scoped_release released;
            return book.recall(days, cells, now_s);
          },
          PointsInto<1>(), PointsInto<2>());

  bind_shared<TripBook>(module, "TripBook")
      .def("search", &TripBook::search, WithoutGil(), PointsInto<1>())
      .def("recall", &TripBook::recall, WithoutGil(), PointsInto<1>(), PointsInto<2>());
}

}  // namespace shunlu
