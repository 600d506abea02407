// On a map too large to sweep, these bound a travel time from below.
//
// A *patch* is a few dozen links that lie together. Each hub lists the patches that have it in a
// label, nearest first. So a place's own hubs give the time to the nearest link of every patch, and
// a search reads only as far as its trip could drive.
#pragma once

#include "arrays.h"

namespace shunlu {

struct Map;

struct NearPatch {
  Index patch;
  int32_t coarse_duration;
};

struct Patches {
  size_t count = 0;
  // By the link plus 1. Patch 0 has no links, and stands for a place about which nothing is known.
  Vector<Index> of_entry;
  Lists<NearPatch, Vector> to_hub, from_hub;
};

Patches make_patches(const Map& map);

}  // namespace shunlu
