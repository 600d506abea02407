#include "bindings/dtypes.h"
#include "features/window.h"
#include "ranking/rules.h"
#include "wire/matches.h"

namespace shunlu {
namespace {

using Floats = NumpyArray<float>;

// One field of each shortlisted item.
template <class T, auto kField>
Vector<T> column(const Shortlist& shortlist) {
  Vector<T> values;
  for (const Listing* item : shortlist.items) values.push_back(item->*kField);
  return values;
}

template <float kScore(const float*)>
Floats rule_scores(const py::array_t<float, py::array::c_style | py::array::forcecast>& features) {
  if (features.ndim() != 2 || size_t(features.shape(1)) < kMeasureNames.size())
    throw py::value_error("each row must start with the measures");
  const size_t count = features.shape(0), width = features.shape(1);
  Floats scores(count);
  float* const out = scores.mutable_data();
  for (size_t row = 0; row < count; ++row) out[row] = kScore(features.data() + row * width);
  return scores;
}

using RequestRow =
    std::tuple<py::object, const MatchFilter*, std::optional<SortBy>, const ShortlistConfig*,
               size_t, Vector<float>, double, Vector<std::pair<Index, float>>,
               std::optional<OrderTypeEmbeddings::Embedding>>;

bool fits(const ShortlistConfig& config, size_t width) {
  const auto is_within = [&](const FeatureCheck& check) { return check.column < width; };
  return (!config.item_features || config.item_features->width() == width) &&
         std::all_of(config.checks.begin(), config.checks.end(), is_within);
}

py::tuple shortlists_with_features(Vector<RequestRow> rows, size_t width) {
  Vector<ShortlistRequest> requests;
  for (auto& [search, filter, sort_by, config, limit, shared, time_s, shares, embedding] : rows) {
    if (!config || kMeasureNames.size() + shared.size() != width || !fits(*config, width))
      throw py::value_error("each request needs a config, and features of that width");
    requests.push_back({&search.cast<const Search&>(),
                        filter,
                        sort_by,
                        config,
                        limit,
                        {std::move(shared), time_s, std::move(shares), embedding}});
  }
  auto made = [&] {
    const py::gil_scoped_release released;
    return make_shortlists(requests);
  }();

  size_t count = 0;
  for (const auto& shortlist : made) count += shortlist ? shortlist->size() : 0;
  Floats features({count, width});
  NumpyArray<int64_t> keys(count), cells(count);
  float* row = features.mutable_data();
  int64_t *key = keys.mutable_data(), *cell = cells.mutable_data();
  std::array<double, kStageNames.size()> stage_s{};
  for (size_t i = 0; i < made.size(); ++i) {
    if (!made[i]) continue;
    for (size_t stage = 0; stage < stage_s.size(); ++stage)
      stage_s[stage] += made[i]->stage_s[stage];
    made[i]->write_features(row);
    made[i]->check_features(row, requests[i].config->checks);
    row += made[i]->size() * width;
    for (const Listing* item : made[i]->items)
      *key++ = Window::key_of(item->id), *cell++ = item->start_cell;
    // The search keeps its books and maps alive.
    made[i]->pins.push_back(std::make_shared<py::object>(std::get<0>(rows[i])));
  }
  return py::make_tuple(std::move(made), features, keys, cells, stage_s);
}

using DemotionFlags = Vector<std::pair<NumpyArray<bool>, float>>;

py::list rerank_all(const Vector<std::pair<const Shortlist*, DemotionFlags>>& shortlists,
                    const Floats& features, const Floats& scores, const ExposureRule& overexposed,
                    const SimilarityRule& alike) {
  py::list lists;
  size_t first = 0;
  for (const auto& [shortlist, flags] : shortlists) {
    if (!shortlist) throw py::type_error("a shortlist is None");
    const size_t width = shortlist->feature_count(), end = first + shortlist->size();
    if (size_t(scores.size()) < end || size_t(features.size()) != scores.size() * width)
      throw py::value_error("a row and a score are needed for each place on the shortlists");
    Vector<Demotion> demotions;
    for (const auto& [applies, keep] : flags) demotions.push_back({view<bool>(applies), keep});
    const float* const own = features.data() + first * width;
    const auto best = rerank(*shortlist, own, scores.data() + first, demotions, overexposed, alike);

    py::list ids(best.size());
    for (size_t i = 0; i < best.size(); ++i) ids[i] = shortlist->items[best[i].place]->id;
    py::array rows(ranked_dtype(), Vector<size_t>{best.size()});
    Floats listed({best.size(), width});
    write_ranked(*shortlist, best, own, static_cast<Ranked*>(rows.mutable_data()),
                 listed.mutable_data());
    lists.append(py::make_tuple(ids, rows, listed));
    first = end;
  }
  return lists;
}

// Gives the attributes of the listed items and then of the sampled ones, unless none has any.
Vector<std::string_view> attribute_texts(const Shortlist& shortlist, const py::array& rows) {
  Vector<const Listing*> items;
  for (const Ranked& row : view<Ranked>(rows))
    items.push_back(shortlist.items.at(row.reranked.place));
  items.insert(items.end(), shortlist.sampled_items.begin(), shortlist.sampled_items.end());
  Vector<std::string_view> texts;
  for (size_t i = 0; i < items.size(); ++i) {
    if (!items[i]->attributes) continue;
    texts.resize(items.size(), "");
    texts[i] = items[i]->attributes->text();
  }
  return texts;
}

void bind_item_features(py::module_& module) {
  py::class_<ProfileIndex, std::shared_ptr<ProfileIndex>>(module, "ProfileIndex")
      .def(py::init([](const NumpyArray<uint64_t>& users, const NumpyArray<double>& known_s,
                       const Floats& values, size_t width) {
             return ProfileIndex(view<uint64_t>(users), view<double>(known_s), view<float>(values),
                                 width);
           }),
           py::kw_only(), "users"_a, "known_s"_a, "values"_a, "width"_a)
      .def("at", [](const ProfileIndex& index, const NumpyArray<uint64_t>& users,
                    const NumpyArray<double>& times_s) {
        if (users.size() != times_s.size()) throw py::value_error("each user needs a time");
        Floats rows({size_t(users.size()), index.width()});
        index.write(view<uint64_t>(users), view<double>(times_s), rows.mutable_data());
        return rows;
      });

  py::class_<CategoryCodes>(module, "CategoryCodes")
      .def(py::init<const Vector<std::pair<uint64_t, float>>&>());
  py::class_<ItemFeatures::OfAttribute>(module, "AttributeColumn")
      .def(py::init<size_t, uint64_t, std::optional<CategoryCodes>>(), py::kw_only(), "column"_a,
           "key"_a, "codes"_a);
  py::class_<ItemFeatures::OfProfiles>(module, "ProfileColumns")
      .def(py::init<std::shared_ptr<ProfileIndex>, Vector<std::pair<size_t, size_t>>>(),
           py::kw_only(), "profiles"_a, "fields_and_columns"_a);
  py::class_<ItemFeatures, ItemFeaturesPtr>(module, "ItemFeatures")
      .def(py::init<Vector<ItemFeatures::OfAttribute>, Vector<ItemFeatures::OfProfiles>, size_t>(),
           py::kw_only(), "attributes"_a, "profiles"_a, "width"_a);
  py::class_<FeatureCheck>(module, "FeatureCheck")
      .def(py::init<size_t, bool, float, float>(), py::kw_only(), "column"_a, "is_expected"_a,
           "low"_a, "high"_a);
}

void bind_coarse(py::module_& module) {
  using Layer = CoarseRanker::Layer;
  using Term = CoarseRanker::Term;
  module.attr("COARSE_UNITS") = CoarseRanker::kUnits;
  module.attr("COARSE_CUTS") = CoarseRanker::kCuts;
  py::class_<Term>(module, "CoarseTerm")
      .def(py::init([](size_t column, bool is_category, decltype(Term::cuts) cuts, float low,
                       float high, Layer slope, const Floats& table) {
             const auto rows = view<Layer>(table);
             return Term{column, is_category, cuts, low, high, slope, {rows.begin(), rows.end()}};
           }),
           py::kw_only(), "column"_a, "is_category"_a, "cuts"_a, "low"_a, "high"_a, "slope"_a,
           "table"_a);
  py::class_<CoarseRanker>(module, "CoarseRanker")
      .def(py::init([](const Floats& weights, const Floats& imputed, Layer bias, Layer output,
                       Vector<Term> requester_terms, Vector<Term> item_terms,
                       ItemFeaturesPtr item_features) {
             return CoarseRanker(view<Layer>(weights), view<float>(imputed), bias, output,
                                 std::move(requester_terms), std::move(item_terms),
                                 std::move(item_features));
           }),
           py::kw_only(), "weights"_a, "imputed"_a, "bias"_a, "output"_a, "requester_terms"_a,
           "item_terms"_a, "item_features"_a);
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
           "exclude_ids"_a = Vector<std::string>());
}

}  // namespace

void bind_ranking(py::module_& module) {
  bind_options(module);
  bind_item_features(module);
  bind_coarse(module);
  module.attr("CHANNELS") = kChannelNames;
  module.attr("MEASURES") = kMeasureNames;
  module.attr("EMBEDDING_SIZE") = OrderTypeEmbeddings::kSize;
  module.def("order_type_codes", py::vectorize(order_type_code));
  module.attr("ON_THE_WAY_SLOPES") =
      py::dict("time_overlap"_a = kTimeWeight, "shared_fraction"_a = kSharedWeight);
  module.def("on_the_way_scores", &rule_scores<on_the_way_score>);
  module.def("nearest_scores", &rule_scores<nearest_score>);

  module.def(
      "encode_matches",
      [](const py::array& rows, const Vector<std::string_view>& ids, bool lists_orders,
         std::string_view requester_id, const Vector<std::string_view>& demotion_names,
         bool estimated) {
        return py::bytes(encode_matches(view<Ranked>(rows), ids,
                                        {lists_orders, requester_id, demotion_names, estimated}));
      },
      "rows"_a, "ids"_a, "lists_orders"_a, "requester_id"_a, "demotion_names"_a, "estimated"_a);

  module.def("encode_result",
             [](std::string_view response) { return py::bytes(encode_result(response)); });

  py::class_<OrderTypeEmbeddings>(module, "OrderTypeEmbeddings")
      .def(py::init(
          [](const NumpyArray<int64_t>& codes, const Floats& embeddings, float price_step_minor) {
            return OrderTypeEmbeddings(view<int64_t>(codes),
                                       view<OrderTypeEmbeddings::Embedding>(embeddings),
                                       price_step_minor);
          }));

  py::class_<SimilarityRule>(module, "SimilarityRule")
      .def(py::init<double, double, float>(), py::kw_only(), "distance_m"_a, "time_s"_a, "keep"_a);

  py::class_<ExposureRule>(module, "ExposureRule")
      .def(py::init<size_t, float, float>(), py::kw_only(), "viewers_column"_a, "min_viewers"_a,
           "keep"_a);

  py::class_<ShortlistConfig>(module, "ShortlistConfig")
      .def(py::init<size_t, Quotas, const CoarseRanker*, const OrderTypeEmbeddings*,
                    ItemFeaturesPtr, Vector<FeatureCheck>>(),
           py::kw_only(), "size"_a, "quotas"_a, "coarse"_a.none(false), "order_types"_a,
           "item_features"_a, "checks"_a, py::keep_alive<1, 4>(), py::keep_alive<1, 5>());

  py::class_<Shortlist>(module, "Shortlist")
      .def_readonly("feasible_count", &Shortlist::feasible_count)
      .def_readonly("filtered_count", &Shortlist::filtered_count)
      .def_readonly("rejected", &Shortlist::rejected)
      .def_property_readonly(
          "faults",
          [](const Shortlist& shortlist) {
            const bool has_any = !shortlist.missing.empty() || !shortlist.out_of_range.empty();
            return has_any ? py::object(py::make_tuple(shortlist.missing, shortlist.out_of_range))
                           : py::none();
          })
      .def("__len__", &Shortlist::size)
      .def("attribute_texts", &attribute_texts)
      .def("ids", &column<std::string_view, &Listing::id>)
      .def("owner_keys", &column<uint64_t, &Listing::owner_key>)
      .def("sample",
           [](const Shortlist& shortlist) {
             Floats matrix({shortlist.sample.size(), shortlist.feature_count()});
             shortlist.write_sample(matrix.mutable_data());
             return matrix;
           })
      .def("plan", [](const Shortlist& shortlist, Index place) {
        const Match& match = shortlist.matches.at(place);
        return py::make_tuple(py::cast(match.trip->map, py::return_value_policy::reference),
                              places_with(match), match.trip->has_destination());
      });
  module.def("make_shortlists", &shortlists_with_features);
  module.def("rerank_all", &rerank_all);
}

}  // namespace shunlu
