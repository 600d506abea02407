#include "bindings/dtypes.h"
#include "ranking/filter.h"
#include "ranking/sort.h"
#include "wire/matches.h"

namespace shunlu {
namespace {

using Floats = NumpyArray<float>;

// One field of each shortlisted item.
template <class T, auto kField>
Vector<T> column(const Shortlist& shortlist) {
  Vector<T> values(shortlist.size());
  for (Index place = 0; place < shortlist.size(); ++place)
    values[place] = shortlist.item(place).*kField;
  return values;
}

Floats feature_matrix(const Shortlist& shortlist, const Vector<Index>& positions) {
  Floats matrix({positions.size(), feature_count(shortlist)});
  write_features(shortlist, positions, matrix.mutable_data());
  return matrix;
}

py::tuple final_list(const Shortlist& shortlist, const Vector<RerankedItem>& items,
                     const Floats& features) {
  const RankedList list = ranked_list(shortlist, items, view<float>(features));
  // NumPy's own copy would go field by field.
  py::array rows(ranked_dtype(), Vector<size_t>{list.rows.size()});
  std::copy(list.rows.begin(), list.rows.end(), static_cast<Ranked*>(rows.mutable_data()));
  Floats matrix({list.rows.size(), feature_count(shortlist)});
  std::copy(list.features.begin(), list.features.end(), matrix.mutable_data());
  return py::make_tuple(list.ids, rows, matrix);
}

void bind_options(py::module_& module) {
  py::enum_<SortBy>(module, "SortBy")
      .value("DETOUR", SortBy::kDetour)
      .value("PRICE", SortBy::kPrice)
      .value("PICKUP_TIME", SortBy::kPickupTime)
      .value("APPROACH", SortBy::kApproach);

  using Seconds = std::optional<double>;
  py::class_<MatchFilter>(module, "MatchFilter")
      .def(py::init([](std::optional<int64_t> min_price_minor, Seconds max_detour_s,
                       Seconds earliest_pickup_s, Seconds latest_pickup_s,
                       const Vector<std::string>& exclude_ids) {
             return MatchFilter{min_price_minor,
                                max_detour_s,
                                earliest_pickup_s,
                                latest_pickup_s,
                                {exclude_ids.begin(), exclude_ids.end()}};
           }),
           py::kw_only(), "min_price_minor"_a = py::none(), "max_detour_s"_a = py::none(),
           "earliest_pickup_s"_a = py::none(), "latest_pickup_s"_a = py::none(),
           "exclude_ids"_a = Vector<std::string>())
      .def(
          "apply",
          [](const MatchFilter& filter, const FeasibleMatches& feasible) {
            const WithoutGilIfLarge released(feasible);
            return filtered(feasible, filter);
          },
          PointsInto<2>());
}

}  // namespace

void bind_ranking(py::module_& module) {
  bind_options(module);
  module.attr("CHANNELS") = kChannelNames;
  module.attr("MEASURES") = kMeasureNames;
  module.attr("COARSE_UNITS") = CoarseRanker::kUnits;
  module.attr("EMBEDDING_SIZE") = OrderTypeEmbeddings::kSize;
  module.def("order_type_codes", py::vectorize(order_type_code));

  module.def(
      "encode_matches",
      [](const py::array& rows, const Vector<std::string_view>& ids, bool lists_orders,
         std::string_view requester_id, const Vector<std::string_view>& demotion_names,
         bool estimated) {
        return py::bytes(encode_matches(view<Ranked>(rows), ids,
                                        {lists_orders, requester_id, demotion_names, estimated}));
      },
      "rows"_a, "ids"_a, py::kw_only(), "lists_orders"_a, "requester_id"_a, "demotion_names"_a,
      "estimated"_a);

  py::class_<CoarseRanker>(module, "CoarseRanker")
      .def(py::init([](const Floats& weights, const Floats& imputed, CoarseRanker::Layer bias,
                       CoarseRanker::Layer output) {
             return CoarseRanker(view<CoarseRanker::Layer>(weights), view<float>(imputed), bias,
                                 output);
           }),
           py::kw_only(), "weights"_a, "imputed"_a, "bias"_a, "output"_a);

  py::class_<OrderTypeEmbeddings>(module, "OrderTypeEmbeddings")
      .def(py::init(
          [](const NumpyArray<int64_t>& codes, const Floats& embeddings, float price_step_minor) {
            return OrderTypeEmbeddings(view<int64_t>(codes),
                                       view<OrderTypeEmbeddings::Embedding>(embeddings),
                                       price_step_minor);
          }));

  py::class_<SimilarityRule>(module, "SimilarityRule")
      .def(py::init<double, double, float>(), py::kw_only(), "distance_m"_a, "time_s"_a, "keep"_a);

  py::class_<ShortlistConfig>(module, "ShortlistConfig")
      .def(py::init<Quotas, const CoarseRanker*, const OrderTypeEmbeddings*>(), py::kw_only(),
           "quotas"_a, "coarse"_a.none(false), "order_types"_a, py::keep_alive<1, 3>(),
           py::keep_alive<1, 4>());

  py::class_<Shortlist>(module, "Shortlist")
      .def(py::init([](const FeasibleMatches& matches, const ShortlistConfig& config, size_t size,
                       Vector<float> shared_features,
                       Vector<std::pair<Index, float>> destination_shares,
                       std::optional<OrderTypeEmbeddings::Embedding> user_embedding) {
             const WithoutGilIfLarge released(matches);
             return make_shortlist(
                 matches, config, size,
                 {std::move(shared_features), std::move(destination_shares), user_embedding});
           }),
           "matches"_a, "config"_a, "size"_a, "shared_features"_a, "destination_shares"_a,
           py::kw_only(), "user_embedding"_a, py::keep_alive<1, 2>())
      .def_static(
          "sorted",
          [](const FeasibleMatches& matches, SortBy sort_by, size_t limit,
             Vector<float> shared_features) {
            const WithoutGilIfLarge released(matches);
            return sorted_shortlist(matches, sort_by, limit, {std::move(shared_features), {}, {}});
          },
          PointsInto<1>())
      .def("__len__", &Shortlist::size)
      .def("ids", &column<std::string_view, &Listing::id>)
      .def("owner_keys", &column<uint64_t, &Listing::owner_key>)
      .def("start_cells",
           [](const Shortlist& shortlist) {
             return give<int64_t>(column<int64_t, &Listing::start_cell>(shortlist));
           })
      .def(
          "features",
          [](const Shortlist& shortlist) { return feature_matrix(shortlist, shortlist.positions); })
      .def("sample",
           [](const Shortlist& shortlist, size_t count) {
             return feature_matrix(shortlist, sample_positions(shortlist, count));
           })
      .def("plan",
           [](const Shortlist& shortlist, Index place) {
             const Match& match = shortlist.matches.rows[shortlist.positions.at(place)];
             return py::make_tuple(py::cast(match.trip->map, py::return_value_policy::reference),
                                   places_with(match), match.trip->has_destination());
           })
      .def("in_order",
           [](const Shortlist& shortlist, const Floats& features, const Floats& scores) {
             return final_list(shortlist, in_order(shortlist, view<float>(scores)), features);
           })
      .def("rerank", [](const Shortlist& shortlist, const Floats& features, const Floats& scores,
                        const Vector<std::pair<NumpyArray<bool>, float>>& flags,
                        const SimilarityRule& alike, size_t limit) {
        Vector<Demotion> demotions;
        for (const auto& [applies, keep] : flags) demotions.push_back({view<bool>(applies), keep});
        const auto best_first = rerank(shortlist, view<float>(scores), demotions, alike, limit);
        return final_list(shortlist, best_first, features);
      });
}

}  // namespace shunlu
