#include "bindings/numpy.h"
#include "wire/matches.h"

namespace shunlu {
namespace {

using Floats = NumpyArray<float>;

// A shortlist, with the fits that it points into.
struct Listed {
  const FeasibleMatches& matches;
  Shortlist shortlist;
  Vector<float> requester;
};

// With the fit's fields among its own, so that Python sees flat records.
py::dtype ranked_dtype() {
  static const py::handle dtype = [] {
    py::list names, formats, offsets;
    const auto add = [&](py::handle name, py::handle format, size_t offset) {
      names.append(name);
      formats.append(format);
      offsets.append(offset);
    };
    for (const auto [name, field] : py::dict(py::dtype::of<Match>().attr("fields")))
      add(name, field[py::int_(0)], field[py::int_(1)].cast<size_t>());
    add(py::str("start_cell"), py::str("i8"), offsetof(Ranked, start_cell));
    add(py::str("end_cell"), py::str("i8"), offsetof(Ranked, end_cell));
    add(py::str("place"), py::str("u4"), offsetof(Ranked, reranked.place));
    add(py::str("score"), py::str("f4"), offsetof(Ranked, reranked.score));
    add(py::str("demotions"), py::str("u4"), offsetof(Ranked, reranked.demotions));
    add(py::str("channels"), py::str("u4"), offsetof(Ranked, channels));
    return py::dtype(names, formats, offsets, sizeof(Ranked)).release();
  }();
  return py::reinterpret_borrow<py::dtype>(dtype);
}

// Rows of a fit's measures, then `gap` NaNs, then the requester's values.
template <class Positions>
Floats features(const Listed& listed, const Positions& positions, size_t gap) {
  Floats matrix({positions.size(), kMeasureNames.size() + gap + listed.requester.size()});
  float* cell = matrix.mutable_data();
  for (const Index position : positions) {
    const Measures measures = measures_of(listed.matches.rows[position]);
    cell = std::fill_n(std::copy(measures.begin(), measures.end(), cell), gap, NAN);
    cell = std::copy(listed.requester.begin(), listed.requester.end(), cell);
  }
  return matrix;
}

py::tuple describe(const Listed& listed, size_t gap) {
  Vector<std::string_view> ids;
  Vector<int64_t> cells;
  for (const Index position : listed.shortlist.positions) {
    ids.push_back(listed.matches.items[position]->id);
    cells.push_back(listed.matches.items[position]->start_cell);
  }
  return py::make_tuple(ids, give<int64_t>(std::move(cells)),
                        features(listed, listed.shortlist.positions, gap));
}

// Evenly spread over all that fits, and over the shortlist.
Floats sample(const Listed& listed, size_t count, size_t gap) {
  const auto& shortlisted = listed.shortlist.positions;
  const size_t total = listed.matches.rows.size();
  Vector<Index> positions;
  for (size_t i = 0; i < count / 2 && total > 0; ++i) {
    positions.push_back((2 * i + 1) * total / count);
    positions.push_back(shortlisted[(2 * i + 1) * shortlisted.size() / count]);
  }
  return features(listed, positions, gap);
}

py::tuple final_list(const Listed& listed, const Floats& features, const Floats& scores,
                     const Vector<std::pair<NumpyArray<bool>, float>>& flagged,
                     std::tuple<double, double, float> alike, size_t limit) {
  const size_t size = listed.shortlist.positions.size();
  Vector<Demotion> demotions;
  for (const auto& [applies, keep] : flagged) demotions.push_back({view<bool>(applies), keep});
  const auto is_short = [&](const Demotion& demotion) { return demotion.applies.size() != size; };
  if (features.ndim() != 2 || size_t(features.shape(0)) != size ||
      view<float>(scores).size() != size ||
      std::any_of(demotions.begin(), demotions.end(), is_short))
    throw py::value_error("one value is needed for each place on the shortlist");
  const auto [distance_m, time_s, keep] = alike;
  Vector<std::string_view> ids;
  Vector<Ranked> ranked;
  const size_t width = features.shape(1);
  Vector<float> kept;
  for (const RerankedItem reranked : rerank(listed.matches, listed.shortlist, view<float>(scores),
                                            demotions, {distance_m, time_s, keep}, limit)) {
    const Index position = listed.shortlist.positions[reranked.place];
    const Listing& item = *listed.matches.items[position];
    ids.push_back(item.id);
    kept.insert(kept.end(), features.data(reranked.place), features.data(reranked.place) + width);
    ranked.push_back({listed.matches.rows[position], item.start_cell, item.end_cell, reranked,
                      listed.shortlist.channels[reranked.place]});
  }
  // NumPy's own copy would go field by field.
  py::array rows(ranked_dtype(), Vector<size_t>{ranked.size()});
  std::copy(ranked.begin(), ranked.end(), static_cast<Ranked*>(rows.mutable_data()));
  Floats matrix({ranked.size(), width});
  std::copy(kept.begin(), kept.end(), matrix.mutable_data());
  return py::make_tuple(ids, rows, matrix);
}

}  // namespace

void bind_ranking(py::module_& module) {
  module.attr("CHANNELS") = kChannelNames;
  module.attr("MEASURES") = kMeasureNames;
  module.attr("COARSE_UNITS") = CoarseRanker::kUnits;
  module.attr("EMBEDDING_SIZE") = OrderTypeEmbeddings::kSize;
  module.def("order_type_codes", py::vectorize(order_type_code));

  module.def("encode_matches", [](const py::array& rows, const Vector<std::string_view>& ids,
                                  bool lists_orders, std::string_view requester_id,
                                  const Vector<std::string_view>& demotion_names, bool estimated) {
    return py::bytes(encode_matches(view<Ranked>(rows), ids,
                                    {lists_orders, requester_id, demotion_names, estimated}));
  });

  py::class_<CoarseRanker>(module, "CoarseRanker")
      .def(py::init([](const Floats& weights, const Floats& imputed, CoarseRanker::Layer bias,
                       CoarseRanker::Layer output) {
        return CoarseRanker(view<CoarseRanker::Layer>(weights), view<float>(imputed), bias, output);
      }));

  py::class_<OrderTypeEmbeddings>(module, "OrderTypeEmbeddings")
      .def(py::init(
          [](const NumpyArray<int64_t>& codes, const Floats& embeddings, float price_step_minor) {
            return OrderTypeEmbeddings(view<int64_t>(codes),
                                       view<OrderTypeEmbeddings::Embedding>(embeddings),
                                       price_step_minor);
          }));

  py::class_<Listed>(module, "Shortlist")
      .def(py::init([](const FeasibleMatches& matches, Quotas quotas, size_t size,
                       const CoarseRanker& coarse, Vector<float> requester,
                       Vector<std::pair<Index, float>> destination_shares,
                       const OrderTypeEmbeddings* order_types,
                       OrderTypeEmbeddings::Embedding user_embedding) {
             const Recall recall{
                 quotas,      size,          coarse, requester, std::move(destination_shares),
                 order_types, user_embedding};
             const WithoutGilIfLarge released(matches);
             return Listed{matches, make_shortlist(matches, recall), std::move(requester)};
           }),
           py::keep_alive<1, 2>())
      .def("describe", &describe)
      .def("sample", &sample)
      .def("rerank", &final_list);
}

}  // namespace shunlu
