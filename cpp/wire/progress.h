#pragma once

#include "book/trip.h"

namespace shunlu {

// A ReportProgressResponse with a result for each id. A result has its trip's plan, unless the trip
// is null, and then its `extras`, which are further fields as bytes.
std::string encode_progress(const Vector<std::string_view>& ids, const Vector<const Trip*>& trips,
                            const Vector<std::string_view>& extras, double now_s);

}  // namespace shunlu
