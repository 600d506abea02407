// server/shunlu/_native.pyi describes this module.
#include "bindings/numpy.h"

PYBIND11_MODULE(_native, module) {
  shunlu::bind_roads(module);
  shunlu::bind_walking(module);
  shunlu::bind_hour_factors(module);
  shunlu::bind_stops(module);
  shunlu::bind_book(module);
  shunlu::bind_tracking(module);
  shunlu::bind_ranking(module);
  shunlu::bind_assign(module);
  shunlu::bind_features(module);
  shunlu::bind_calls(module);
}
