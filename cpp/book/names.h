#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "arrays.h"

namespace shunlu {

// A set of ids or tags, sorted and packed, so that it takes about as many bytes as were sent.
class Names {
 public:
  explicit Names(Vector<std::string> names) {
    std::sort(names.begin(), names.end());
    ends_.reserve(names.size());
    for (const std::string& name : names) {
      text_ += name;
      ends_.push_back(static_cast<uint32_t>(text_.size()));
    }
    text_.shrink_to_fit();
  }

  size_t size() const { return ends_.size(); }
  bool empty() const { return ends_.empty(); }

  std::string_view operator[](size_t i) const {
    const size_t start = i == 0 ? 0 : ends_[i - 1];
    return {text_.data() + start, ends_[i] - start};
  }

  bool contains(std::string_view name) const {
    const auto is_before = [&](const uint32_t& end) { return (*this)[&end - ends_.data()] < name; };
    const size_t i = std::partition_point(ends_.begin(), ends_.end(), is_before) - ends_.begin();
    return i < size() && (*this)[i] == name;
  }

 private:
  std::string text_;
  Vector<uint32_t> ends_;
};

}  // namespace shunlu
