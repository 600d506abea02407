#include "roads/patches.h"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "roads/map.h"

namespace shunlu {
namespace {

// Smaller patches bound more tightly, but take more memory.
constexpr size_t kMostLinks = 64;

using Links = Vector<Vector<Index>>;

// Halving the pieces as the snapping tree does keeps each patch compact.
void divide(const Map& map, size_t first, size_t last, Vector<Index>& of_entry, Links& links) {
  if ((last - first) * of_entry.size() > kMostLinks * map.pieces.size() && last - first > 1) {
    divide(map, first, (first + last) / 2, of_entry, links);
    divide(map, (first + last) / 2, last, of_entry, links);
    return;
  }
  links.emplace_back();
  for (size_t i = first; i < last; ++i) {
    const Index link = map.pieces[i].link;
    if (of_entry[link + 1] != 0) continue;
    of_entry[link + 1] = static_cast<Index>(links.size() - 1);
    links.back().push_back(link);
  }
}

Lists<NearPatch, Vector> by_hub(const Lists<Arc, Span>& labels, const Links& links) {
  Vector<std::pair<Index, NearPatch>> found;
  Vector<int32_t> least(labels.size(), INT32_MAX);
  Vector<Index> hubs;
  for (Index patch = 0; patch < links.size(); ++patch) {
    for (const Index link : links[patch]) {
      for (const Index vertex : {2 * link, 2 * link + 1}) {
        for (const Arc& hub : labels[vertex]) {
          if (least[hub.vertex] == INT32_MAX) hubs.push_back(hub.vertex);
          least[hub.vertex] = std::min(least[hub.vertex], hub.cost().coarse_duration());
        }
      }
    }
    for (const Index hub : hubs)
      found.push_back({hub, {patch, std::exchange(least[hub], INT32_MAX)}});
    hubs.clear();
  }
  std::sort(found.begin(), found.end(), [](const auto& a, const auto& b) {
    return std::tie(a.first, a.second.coarse_duration) <
           std::tie(b.first, b.second.coarse_duration);
  });
  Lists<NearPatch, Vector> lists{Vector<uint64_t>(labels.size() + 1), {}};
  lists.items.reserve(found.size());
  for (const auto& [hub, near] : found) {
    ++lists.starts[hub + 1];
    lists.items.push_back(near);
  }
  std::partial_sum(lists.starts.begin(), lists.starts.end(), lists.starts.begin());
  return lists;
}

}  // namespace

Patches make_patches(const Map& map) {
  Vector<Index> of_entry(map.segments.size() / 2 + 1);
  Links links(1);
  divide(map, 0, map.pieces.size(), of_entry, links);
  return {links.size(), std::move(of_entry), by_hub(map.hubs_out, links),
          by_hub(map.hubs_in, links)};
}

}  // namespace shunlu
