// Places as points in space: metres from the Earth's centre, on the WGS 84 ellipsoid. Straight
// lines between such points know no 180th meridian and no pole.
#pragma once

#include <algorithm>
#include <cmath>

namespace shunlu {

inline constexpr double kRadiansPerDegree = 3.14159265358979323846 / 180;
inline constexpr double kEquatorRadiusM = 6378137.0;
inline constexpr double kEccentricitySquared = 6.69437999014e-3;

struct LatLng {
  double lat, lng;
};

struct Point {
  double x, y, z;

  double operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  Point operator+(Point p) const { return {x + p.x, y + p.y, z + p.z}; }
  Point operator-(Point p) const { return {x - p.x, y - p.y, z - p.z}; }
  Point operator*(double scale) const { return {x * scale, y * scale, z * scale}; }
};

inline double dot(Point a, Point b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
inline double length(Point p) { return std::sqrt(dot(p, p)); }

// Its sides are parallel to the axes.
struct Box {
  static Box empty() { return {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}}; }

  void add(const Box& other) {
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = std::min(low[axis], other.low[axis]);
      high[axis] = std::max(high[axis], other.high[axis]);
    }
  }

  void add(Point point) {
    // The margin covers the rounding to float.
    const float x = point.x, y = point.y, z = point.z, margin_m = 1;
    add(Box{{x - margin_m, y - margin_m, z - margin_m},
            {x + margin_m, y + margin_m, z + margin_m}});
  }

  // The square of the distance to its nearest point.
  double gap_m2(Point place) const {
    double sum = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const double gap = std::max({low[axis] - place[axis], place[axis] - high[axis], 0.0});
      sum += gap * gap;
    }
    return sum;
  }

  float low[3], high[3];
};

inline Point to_space(LatLng place) {
  const double lat = place.lat * kRadiansPerDegree, lng = place.lng * kRadiansPerDegree;
  const double sin_lat = std::sin(lat);
  const double normal_m = kEquatorRadiusM / std::sqrt(1 - kEccentricitySquared * sin_lat * sin_lat);
  const double from_axis_m = normal_m * std::cos(lat);
  return {from_axis_m * std::cos(lng), from_axis_m * std::sin(lng),
          normal_m * (1 - kEccentricitySquared) * sin_lat};
}

inline LatLng to_lat_lng(Point p) {
  const double lat = std::atan2(p.z, (1 - kEccentricitySquared) * std::hypot(p.x, p.y));
  return {lat / kRadiansPerDegree, std::atan2(p.y, p.x) / kRadiansPerDegree};
}

// The unit vector along the ground, `heading_deg` clockwise from north.
inline Point direction_at(LatLng place, double heading_deg) {
  const double lat = place.lat * kRadiansPerDegree, lng = place.lng * kRadiansPerDegree;
  const Point east{-std::sin(lng), std::cos(lng), 0};
  const Point north{-std::sin(lat) * std::cos(lng), -std::sin(lat) * std::sin(lng), std::cos(lat)};
  const double heading = heading_deg * kRadiansPerDegree;
  return east * std::sin(heading) + north * std::cos(heading);
}

// The inverse of `direction_at`, from -180 to 180.
inline double heading_deg_of(LatLng place, Point direction) {
  const Point east = direction_at(place, 90), north = direction_at(place, 0);
  return std::atan2(dot(direction, east), dot(direction, north)) / kRadiansPerDegree;
}

}  // namespace shunlu
