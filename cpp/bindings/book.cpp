#include "bindings/dtypes.h"
#include "book/order_book.h"
#include "book/placed_rides.h"
#include "book/reweighting.h"
#include "book/trip_book.h"
#include "ranking/shortlist.h"
#include "wire/progress.h"

namespace shunlu {
namespace {

using Seconds = std::optional<double>;
using Texts = Vector<std::string>;

using Cells = std::pair<int64_t, int64_t>;
// A person who has nothing but an id comes as that.
using AnyPerson = std::variant<std::string, PersonPtr>;
using Times = std::array<double, 4>;
// The bytes of the entries, and the text.
using PackedAttributes = std::optional<std::pair<std::string_view, std::string_view>>;

AttributesPtr attributes_of(const PackedAttributes& packed) {
  if (!packed) return nullptr;
  Vector<Attributes::Entry> entries(packed->first.size() / sizeof(Attributes::Entry));
  packed->first.copy(reinterpret_cast<char*>(entries.data()), entries.size() * sizeof entries[0]);
  return Attributes::make(span_of(entries), packed->second);
}

PersonPtr person_of(AnyPerson person) {
  if (const auto* const whole = std::get_if<PersonPtr>(&person)) return *whole;
  const Names none{Texts()};
  return std::make_shared<Person>(
      Person{std::get<std::string>(std::move(person)), none, none, none, none});
}

PickupTimes pickup_times_of(const Times& times) { return {times[0], times[1], times[2], times[3]}; }

OrderPtr make_order(const Map* map, const PlacedRide& ride, std::string id, Cells cells,
                    uint64_t owner_key, const PackedAttributes& attributes, AnyPerson rider,
                    std::string day_suffix, const Times& pickup_times, double opens_s,
                    double arrive_by_s, float dwell_s, std::optional<float> max_extra_ride_s,
                    Seconds picked_up_s, uint8_t seats, int64_t price_minor, bool rides_alone) {
  const auto& [pickup, dropoff] = ride.doors;
  return make_on_huge_pages<Order>(map,
                                   Listing{std::move(id), pickup.point, dropoff.point, cells.first,
                                           cells.second, owner_key, attributes_of(attributes)},
                                   pickup, dropoff, ride.direct, ride.candidates,
                                   std::move(day_suffix), person_of(std::move(rider)),
                                   pickup_times_of(pickup_times), opens_s, arrive_by_s, dwell_s,
                                   max_extra_ride_s, picked_up_s, seats, price_minor, rides_alone);
}

void bind_items(py::module_& module) {
  module.attr("MAX_STOPS") = kMaxStops;

  py::class_<Person, PersonPtr>(module, "Person")
      .def(py::init([](std::string id, Texts blocked_ids, Texts offered_tags, Texts required_tags,
                       Texts required_car_tags) {
             return Person{std::move(id), Names(std::move(blocked_ids)),
                           Names(std::move(offered_tags)), Names(std::move(required_tags)),
                           Names(std::move(required_car_tags))};
           }),
           "id"_a, py::kw_only(), "blocked_ids"_a = Texts(), "offered_tags"_a = Texts(),
           "required_tags"_a = Texts(), "required_car_tags"_a = Texts());

  module.def("make_order", &make_order, "map"_a, "ride"_a, "id"_a, "cells"_a, "owner_key"_a,
             "attributes"_a, "rider"_a, "day_suffix"_a, "pickup_times"_a, "opens_s"_a,
             "arrive_by_s"_a, "dwell_s"_a, "max_extra_ride_s"_a, "picked_up_s"_a, "seats"_a,
             "price_minor"_a, "rides_alone"_a);
  py::class_<Order, OrderPtr>(module, "Order")
      .def_property_readonly("candidates",
                             [](const Order& order) {
                               return std::const_pointer_cast<CandidateStops>(order.candidates);
                             })
      .def_readonly("earliest_s", &Order::earliest_s)
      .def_property_readonly("last_pickup_s", &last_pickup_s)
      .def_readonly("latest_s", &Order::latest_s);

  py::class_<Limits>(module, "Limits")
      .def(py::init<double, double, double, double, double, double, double, double>(),
           py::kw_only(), "extra_ride_share"_a, "extra_ride_base_s"_a, "min_ride_m"_a,
           "max_ride_m"_a, "max_wait_s"_a, "detour_share"_a, "min_detour_s"_a, "max_silence_s"_a);

  py::class_<BookedWalk>(module, "BookedWalk")
      .def(py::init([](double distance_m, double speed_mps, StopPlace door, const Times& times) {
             return BookedWalk{distance_m, speed_mps, to_space(door.place), pickup_times_of(times)};
           }),
           "distance_m"_a, "speed_mps"_a, "door"_a, "pickup_times"_a);
  py::class_<Stop>(module, "Stop").def(py::init<Index, bool, std::optional<BookedWalk>>());

  module.def(
      "make_trip",
      [](const Map* map, std::string id, Cells cells, uint64_t owner_key,
         const PackedAttributes& attributes, Vector<SnappedPoint> places, Vector<LiveCost> legs,
         Vector<Stop> stops, Vector<OrderPtr> booked, Limits limits, AnyPerson driver,
         Vector<Point> route, Vector<Station> stations, const HourFactors& hour_factors,
         LiveCost solo, LiveCost driven, bool is_regular, bool is_under_way, double earliest_s,
         double latest_s, double opens_s, double max_detour_s, double max_approach_s, int seats,
         double arrive_by_s, double heard_s, double at_stop_since_s, double window_ends_s,
         double served_dwell_s) {
        if (places.empty()) throw py::value_error("a trip has a start");
        Listing listing{
            std::move(id), places.front().point,     places.back().point, cells.first, cells.second,
            owner_key,     attributes_of(attributes)};
        const auto trip = std::make_shared<Trip>(Trip{std::move(listing),
                                                      is_regular,
                                                      std::move(places),
                                                      std::move(legs),
                                                      std::move(stops),
                                                      std::move(booked),
                                                      solo,
                                                      driven,
                                                      earliest_s,
                                                      latest_s,
                                                      opens_s,
                                                      is_under_way,
                                                      hour_factors,
                                                      max_detour_s,
                                                      max_approach_s,
                                                      seats,
                                                      limits,
                                                      person_of(std::move(driver)),
                                                      std::move(route),
                                                      std::move(stations),
                                                      arrive_by_s,
                                                      heard_s,
                                                      at_stop_since_s,
                                                      window_ends_s,
                                                      served_dwell_s});
        trip->map = map;
        return trip;
      },
      "map"_a, "id"_a, "cells"_a, "owner_key"_a, "attributes"_a, "places"_a, "legs"_a, "stops"_a,
      "booked"_a, "limits"_a, "driver"_a, "route"_a, "stations"_a, "hour_factors"_a, "solo"_a,
      "driven"_a, "is_regular"_a, "is_under_way"_a, "earliest_s"_a, "latest_s"_a, "opens_s"_a,
      "max_detour_s"_a, "max_approach_s"_a, "seats"_a, "arrive_by_s"_a, "heard_s"_a,
      "at_stop_since_s"_a, "window_ends_s"_a, "served_dwell_s"_a);
  py::class_<Trip, TripPtr>(module, "Trip")
      .def(
          "reweighted",
          [](const Trip& trip, const Map& map, double snap_radius_m) {
            return reweighted(map, trip, snap_radius_m);
          },
          PointsInto<2>())
      .def("farthest_drive_m", &farthest_drive_m)
      .def_readonly("places", &Trip::places)
      .def_property_readonly("stop_places",
                             [](const Trip& trip) {
                               Vector<std::pair<StopPlace, double>> found;
                               for (size_t i = 0; i < trip.stops.size(); ++i)
                                 found.emplace_back(place_of(trip.map, trip.places[i + 1]),
                                                    trip.stops[i].walk_m());
                               return found;
                             })
      .def_readwrite("passed", &Trip::passed)
      .def_property_readonly("cut_off", [](const Trip& trip) { return trip.cut_off.any(); })
      .def_property_readonly("points",
                             [](const Trip& trip) {
                               Vector<Point> points;
                               for (const SnappedPoint& place : trip.places)
                                 points.push_back(place.point);
                               return give<double>(std::move(points));
                             })
      .def_readonly("earliest_s", &Trip::earliest_s)
      .def_readonly("latest_s", &Trip::latest_s)
      .def("is_open", &Trip::is_open, "now_s"_a)
      .def_property_readonly("closes_s", &Trip::closes_s)
      .def_readonly("route", &Trip::route)
      .def_readonly("stations", &Trip::stations)
      .def_property_readonly("has_destination", &Trip::has_destination)
      .def_property_readonly("spare_map_s", &Trip::spare_map_s)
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
                             [](const FeasibleMatches& matches) {
                               py::array rows(match_dtype(), Vector<size_t>{matches.size()});
                               auto* const out = static_cast<Match*>(rows.mutable_data());
                               for (size_t i = 0; i < matches.size(); ++i)
                                 out[i] = matches.table[i];
                               return rows;
                             })
      .def_readonly("rejected", &FeasibleMatches::rejected)
      .def_readonly("stage_s", &FeasibleMatches::stage_s)
      .def("__len__", &FeasibleMatches::size)
      .def("ids", [](const FeasibleMatches& matches) {
        Vector<std::string_view> ids;
        for (size_t i = 0; i < matches.size(); ++i) ids.push_back(matches.table.item(i).id);
        return ids;
      });

  py::class_<Search>(module, "Search")
      .def("run", [](const Search& search) { return search.run(); }, WithoutGil(), PointsInto<1>());

  py::class_<Itinerary>(module, "Itinerary")
      .def(py::init<const Trip&, double>(), py::keep_alive<1, 2>())
      .def_property_readonly("arrival_s", &Itinerary::arrival_s)
      .def_property_readonly("departure_s", &Itinerary::departure_s)
      .def_property_readonly("detour_s", &Itinerary::detour_s)
      .def_property_readonly("stop_times_s",
                             [](const Itinerary& itinerary) {
                               Vector<double> times_s;
                               for (const Visit& visit : itinerary.visits())
                                 times_s.push_back(visit.time_s);
                               return times_s;
                             })
      .def_property_readonly("legs", &Itinerary::legs)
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
      .def(
          "search",
          [](Pairs& pairs, double now_s) {
            pairs.counted.lap(Stage::kOneToMany);
            return Search{[&pairs, now_s] { return pairs.matches(now_s); }};
          },
          PointsInto<1>())
      .def("obstacles", &Pairs::obstacles);
}

// Writes keep the GIL: they take a microsecond, and getting it back can take far longer.
template <class Book>
auto bind_shared(py::module_& module, const char* name) {
  return py::class_<Book, std::unique_ptr<Book, DeleteResult>>(module, name)
      .def(py::init<const Map*>(), "map"_a, py::keep_alive<1, 2>())
      .def(py::init<const Book&, const Map&, double>(), "source"_a, "map"_a, "snap_radius_m"_a,
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("follow", &Book::follow)
      .def(
          "cover", [](Book& book, double from_s, double until_s) { book.cover({from_s, until_s}); },
          WithoutGil())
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
      .def_static(
          "search",
          [](Vector<OrderBook*> books, Vector<TripPtr> days, double now_s) {
            return Search{[=] { return OrderBook::search(books, days, now_s); }};
          },
          PointsInto<1>())
      .def(
          "recall",
          [](const OrderBook& book, const Vector<TripPtr>& days, const NumpyArray<bool>& covered,
             double top_speed_mps, double now_s) {
            const auto cells = view<bool>(covered);
            const py::gil_scoped_release released;
            return book.recall(days, cells, top_speed_mps, now_s);
          },
          PointsInto<1>(), PointsInto<2>());

  bind_shared<TripBook>(module, "TripBook")
      .def(
          "search",
          [](const TripBook& own, const Vector<std::tuple<TripBook*, Index, double, double>>& rows,
             const Vector<OrderPtr>& days, double now_s) {
            Vector<TripBook::Selection> selections;
            for (const auto& [book, ban_set, from_s, before_s] : rows)
              selections.push_back({book, ban_set, from_s, before_s});
            return Search{[=, &own] { return own.search(selections, days, now_s); }};
          },
          PointsInto<1>(), PointsInto<2>())
      .def("recall", &TripBook::recall, WithoutGil(), PointsInto<1>(), PointsInto<2>());
}

}  // namespace shunlu
