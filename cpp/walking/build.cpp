#include "walking/build.h"

#include <algorithm>
#include <numeric>

namespace shunlu {
namespace {

using BuiltWalk = WalkArrays<Vector>;

uint64_t z_order(LatLng place) {
  const auto x = uint64_t((place.lng + 180) * 1e7), y = uint64_t((place.lat + 90) * 1e7);
  uint64_t code = 0;
  for (int bit = 0; bit < 32; ++bit)
    code |= (x >> bit & 1) << 2 * bit | (y >> bit & 1) << (2 * bit + 1);
  return code;
}

// `for_each` calls its argument with each list's number and each item.
template <class ForEach>
void fill_lists(size_t count, Vector<Index>& starts, Vector<Index>& items, ForEach&& for_each) {
  starts.assign(count + 2, 0);
  for_each([&](Index list, Index) { ++starts[list + 2]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  items.resize(starts.back());
  for_each([&](Index list, Index item) { items[starts[list + 1]++] = item; });
  starts.pop_back();
}

// A junction's clearance carries on along the road, past any junctions that lie within it.
void add_clearances(BuiltWalk& walk, Vector<uint8_t> clear_dm) {
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (WalkLink& link : walk.links) {
      if (link.road == kNone) continue;
      for (const int end : {0, 1}) {
        uint8_t& here_dm = clear_dm[link.junctions[end]];
        if (const int left_dm = clear_dm[link.junctions[!end]] - link.length_dm;
            left_dm > here_dm) {
          here_dm = left_dm;
          has_grown = true;
        }
        link.clear_dm[end] = here_dm;
      }
    }
  }
}

void add_boxes(BuiltWalk& walk) {
  const Vector<size_t> starts = walk_level_starts(walk.links.size());
  walk.boxes.assign(starts.back(), Box::empty());
  for (Index link = 0; link < walk.links.size(); ++link)
    for (const WalkPoint& at : walk.shape(link)) walk.boxes[link / kWalkBoxSize].add(at.point());
  for (size_t level = 0; level + 2 < starts.size(); ++level)
    for (size_t box = starts[level]; box < starts[level + 1]; ++box)
      walk.boxes[starts[level + 1] + (box - starts[level]) / kWalkBoxSize].add(walk.boxes[box]);
}

}  // namespace

BuiltWalk build_walking_network(const Map& map, Span<ImportedWalkLink> links,
                                Span<Index> node_of_point, Span<LatLng> nodes,
                                Span<uint8_t> clear_dm) {
  Vector<std::pair<uint64_t, Index>> order;
  order.reserve(links.size());
  size_t point_count = 0;
  for (const ImportedWalkLink& link : links) {
    const Index middle = link.first_point + (link.last_point - link.first_point) / 2;
    order.emplace_back(z_order(nodes[node_of_point[middle]]), order.size());
    point_count += link.last_point - link.first_point + 1;
  }
  std::sort(order.begin(), order.end());

  BuiltWalk walk;
  walk.links.reserve(links.size());
  walk.points.reserve(point_count);
  // Junctions are numbered in the links' order, so that a walk stays within a few pages of memory.
  Vector<Index> numbers(clear_dm.size(), kNone);
  Vector<uint8_t> renumbered_clear_dm;
  for (const auto& each : order) {
    const ImportedWalkLink& imported = links[each.second];
    WalkLink link{};
    for (const int end : {0, 1}) {
      Index& number = numbers[imported.junctions[end]];
      if (number == kNone) {
        number = renumbered_clear_dm.size();
        renumbered_clear_dm.push_back(clear_dm[imported.junctions[end]]);
      }
      link.junctions[end] = number;
    }
    link.first_point = walk.points.size();
    double length_m = 0;
    Point before{};
    for (Index i = imported.first_point; i <= imported.last_point; ++i) {
      const Point at = to_space(nodes[node_of_point[i]]);
      if (i > imported.first_point) length_m += length(at - before);
      const auto cm = [&](int axis) { return int32_t(std::lround(100 * at[axis])); };
      walk.points.push_back({cm(0), cm(1), cm(2)});
      before = at;
    }
    link.length_dm = std::max<int>(to_dm(length_m), imported.first_point < imported.last_point);
    link.road = imported.road;
    if (link.road != kNone) link.road_start_m = map.shapes.items[imported.road_point].along_m;
    link.flags = imported.flags;
    walk.links.push_back(link);
  }
  order = {};

  fill_lists(renumbered_clear_dm.size(), walk.exit_starts, walk.exits, [&](auto&& on) {
    for (Index segment = 0; segment < 2 * walk.links.size(); ++segment)
      on(walk.links[link_of(segment)].junctions[runs_backward(segment)], segment);
  });
  fill_lists(map.shapes.size(), walk.beside_starts, walk.besides, [&](auto&& on) {
    for (Index link = 0; link < walk.links.size(); ++link)
      if (walk.links[link].road != kNone) on(walk.links[link].road, link);
  });
  add_clearances(walk, std::move(renumbered_clear_dm));
  add_boxes(walk);
  return walk;
}

}  // namespace shunlu
