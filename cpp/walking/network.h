// The walking network, as flat arrays, and positions on it.
//
// It has links, junctions and segments as the streets do, under numbers of its own. Walks are whole
// decimetres, so that a walk is exactly as long from either end.
#pragma once

#include <climits>
#include <optional>

#include "roads/snapping.h"

namespace shunlu {

inline constexpr int kNoWalk = INT_MAX;
// Further than through the Earth, and small enough that a few such lengths add up in an int.
inline constexpr int kMaxWalkDm = 1 << 27;
// How far a walker goes along a road that is closed to walkers, from where a way meets it.
inline constexpr double kBesideCrossingM = 15;

inline int to_dm(double metres) { return int(std::min(10 * metres + 0.5, double(kMaxWalkDm))); }

// A Point in whole centimetres, which halves its size.
struct WalkPoint {
  int32_t x_cm, y_cm, z_cm;

  Point point() const { return Point{double(x_cm), double(y_cm), double(z_cm)} * 0.01; }
};

// A link that follows a road lies within one of the road's links, and runs the same way. Where a
// way meets a road that is closed to walkers, a link of one point and no length follows that road.
struct WalkLink {
  // roads/walking_import.py sets these.
  enum Flag : uint16_t {
    kFootpathAtStart = 1,  // a footpath meets the road there
    kFootpathAtEnd = 2,
    kPrivate = 4,
    kNoDoors = 8,       // a bridge or a tunnel
    kSidewalk = 16,     // or a crossing
    kLastResort = 32,   // the road is a poor place for a meeting point
    kPrivateRoad = 64,  // the road is private for cars, though anyone may walk there
    kMotorway = 128,    // it joins no other link, and only bars the line from a door
  };

  Index junctions[2];
  int32_t length_dm;
  Index first_point;
  Index road;  // the link of the streets that it follows, or kNone
  float road_start_m;
  uint16_t flags;
  uint8_t clear_dm[2];  // how far from each end a stop is clear of junctions and crossings

  bool has(int flag) const { return flags & flag; }
};

// A point of a link, and the straight line from there to a door or a car.
struct WalkPosition {
  Index link;
  Index junctions[2];
  int32_t to_junction_dm[2];
  int32_t off_link_dm : 31;
  bool is_private : 1;
};
static_assert(sizeof(WalkPosition) == 24);

// The links are in Z-order. Each box holds this many links, or boxes of the level below.
inline constexpr size_t kWalkBoxSize = 8;

template <template <class> class Array>
struct WalkArrays {
  Array<WalkLink> links;
  Array<WalkPoint> points;
  Array<Index> exit_starts, exits;      // by junction: the segments that start there
  Array<Index> beside_starts, besides;  // by link of the streets: the links that follow it
  Array<Box> boxes;                     // level by level, from the lowest

  // Calls `on(name, array)`.
  template <class Visitor>
  void visit(Visitor&& on) {
    on("links", links);
    on("points", points);
    on("exit_starts", exit_starts);
    on("exits", exits);
    on("beside_starts", beside_starts);
    on("besides", besides);
    on("boxes", boxes);
  }

  Span<WalkPoint> shape(Index link) const {
    const size_t end = link + 1 < links.size() ? links[link + 1].first_point : points.size();
    return {points.data() + links[link].first_point, end - links[link].first_point};
  }
  Span<Index> exits_of(Index junction) const {
    return {exits.data() + exit_starts[junction],
            exit_starts[junction + 1] - exit_starts[junction]};
  }
  Span<Index> beside(Index road) const {
    return {besides.data() + beside_starts[road], beside_starts[road + 1] - beside_starts[road]};
  }
};

class WalkingNetwork : public WalkArrays<Span> {
 public:
  // Throws std::invalid_argument unless the arrays fit each other and the map.
  WalkingNetwork(const WalkArrays<Span>& arrays, const Map& map);

  // The nearest walkable point that is not beyond a motorway. The straight line to it counts as
  // part of every walk.
  std::optional<WalkPosition> door_at(Point place, double radius_m) const;

  // Where a walker reaches a car that stands at that point of a road. None if no walker can.
  std::optional<WalkPosition> stop_at(const Map& map, Index road, double along_m) const;
  std::optional<WalkPosition> stop_at(const Map& map, const SnappedPoint& stop) const {
    return stop_at(map, stop.link, stop.along_m);
  }

  WalkPosition position(Index link, int along_dm, int off_link_dm = 0) const;

  // Appends the link's shape between two distances from its start, in either direction.
  void append_shape(Index link, int from_dm, int to_dm, Vector<Point>& line) const;

 private:
  struct Nearest {
    double distance_m2;
    Index link = kNone;
    Index piece = 0;
    double share = 0;
    Point point{};
  };

  // Finds the nearest piece of a link that `suits`, for which `accepts(start, end, point)` holds.
  template <class LinkTest, class PieceTest>
  void descend(size_t level, size_t box, Point place, LinkTest&& suits, PieceTest&& accepts,
               Nearest& nearest) const;
  template <class LinkTest>
  Nearest nearest_way(Point place, double radius_m, LinkTest&& suits) const;
  bool crosses_motorway(Point from, Point to) const;
  size_t top_level() const { return level_starts_.size() - 2; }

  Vector<size_t> level_starts_;  // in `boxes`, with the end of the last level
};

// Where each level of boxes over that many links starts, and where the last one ends.
Vector<size_t> walk_level_starts(size_t link_count);

}  // namespace shunlu
