// The NumPy record types of `Match` and `Ranked`.
#pragma once

#include "bindings/numpy.h"
#include "ranking/ranked.h"

namespace shunlu {

class RecordFields {
 public:
  // Every record starts with a Match. Its measures are listed by kMeasureNames, so a new one needs
  // no change here.
  RecordFields() {
    add("departure_time_s", "f8", offsetof(Match, departure_time_s));
    add("pickup_time_s", "f8", offsetof(Match, pickup_time_s));
    add("dropoff_time_s", "f8", offsetof(Match, dropoff_time_s));
    add("arrival_time_s", "f8", offsetof(Match, arrival_time_s));
    for (size_t i = 0; i < kMeasureNames.size(); ++i)
      add(kMeasureNames[i], "f4", offsetof(Match, detour_s) + i * sizeof(float));
    add("pickup_index", "i2", offsetof(Match, pickup_index));
    add("dropoff_index", "i2", offsetof(Match, dropoff_index));
  }

  RecordFields& add(const char* name, const char* format, size_t offset) {
    names_.append(name);
    formats_.append(format);
    offsets_.append(offset);
    return *this;
  }

  // The dtype is never freed, since a static's destructor would run after Python has shut down.
  py::handle dtype(size_t size) const {
    return py::dtype(names_, formats_, offsets_, size).release();
  }

 private:
  py::list names_, formats_, offsets_;
};

inline py::dtype match_dtype() {
  static const py::handle dtype = RecordFields().dtype(sizeof(Match));
  return py::reinterpret_borrow<py::dtype>(dtype);
}

inline py::dtype ranked_dtype() {
  static_assert(offsetof(Ranked, match) == 0);
  static const py::handle dtype =
      RecordFields()
          .add("start_cell", "i8", offsetof(Ranked, start_cell))
          .add("end_cell", "i8", offsetof(Ranked, end_cell))
          .add("owner_key", "u8", offsetof(Ranked, owner_key))
          .add("place", "u4", offsetof(Ranked, reranked.place))
          .add("score", "f4", offsetof(Ranked, reranked.score))
          .add("demotions", "u4", offsetof(Ranked, reranked.demotions))
          .add("channels", "u4", offsetof(Ranked, channels))
          .add("pickup_point_lat", "f8", offsetof(Ranked, stops[kPickup].place.lat))
          .add("pickup_point_lng", "f8", offsetof(Ranked, stops[kPickup].place.lng))
          .add("pickup_point_heading_deg", "f4", offsetof(Ranked, stops[kPickup].heading_deg))
          .add("dropoff_point_lat", "f8", offsetof(Ranked, stops[kDropoff].place.lat))
          .add("dropoff_point_lng", "f8", offsetof(Ranked, stops[kDropoff].place.lng))
          .add("dropoff_point_heading_deg", "f4", offsetof(Ranked, stops[kDropoff].heading_deg))
          .dtype(sizeof(Ranked));
  return py::reinterpret_borrow<py::dtype>(dtype);
}

}  // namespace shunlu
