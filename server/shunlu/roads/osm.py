"""Streams what cars and walkers need from an OpenStreetMap file into flat arrays."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from osmium.filter import IdFilter, KeyFilter, TagFilter

from shunlu.errors import InvalidInput
from shunlu.roads import profile, walking_profile
from shunlu.roads.access import Tags
from shunlu.roads.conditions import Times, When
from shunlu.roads.map_file import MapFile
from shunlu.roads.notes import Note
from shunlu.roads.profile import NodeRules, WayRules
from shunlu.roads.walking_profile import WalkingNodeRules, WalkingWayRules
from shunlu_kernels.earth import Floats

MAX_SEGMENTS = 50_000_000
MAX_POINTS = 1_000_000_000
READING_STAGES = ("Checking the file", "Reading ways", "Reading nodes", "Reading restrictions")

_CACHED_TAG_SETS = 100_000
_NODES_A_BATCH = 1_000_000
_UNITS_A_DEGREE = 10**7
# Osmium's set of ids takes 4 MB for each block of 2^25 ids that it touches.
_ID_BLOCK_BITS, _MAX_ID_BLOCKS = 25, 512
_FILTERED_FROM_BYTES = 50 * 2**20

# The rules read only these keys, some with suffixes. Objects that agree on them share one result.
_READ_KEY = re.compile(f"({'|'.join(sorted(profile.READ_KEYS))})(:|$)")

Rules = TypeVar("Rules", WayRules, NodeRules)
WalkingRules = TypeVar("WalkingRules", WalkingWayRules, WalkingNodeRules)


class TurnRestriction(NamedTuple):
    is_only: bool
    when: When
    from_ways: list[int]
    via_nodes: list[int]
    via_ways: list[int]
    to_ways: list[int]


@dataclass(frozen=True)
class Extract:
    """Holds the ways that a car may drive. A point is one use of a node by a way."""

    way_rules: list[WayRules]
    node_rules: list[NodeRules]
    # By way.
    way_id: NDArray[np.int64]
    rules_of_way: NDArray[np.int32]
    # By point, for each way in turn.
    way_of_point: NDArray[np.int32]
    node_of_point: NDArray[np.int32]
    # By node, in order of id. One that the file lacks is at NaN.
    node_id: NDArray[np.int64]
    lat_lng: Floats
    rules_of_node: NDArray[np.int32]
    restrictions: list[TurnRestriction]
    notes: Counter[Note]


@dataclass(frozen=True)
class WalkingExtract:
    """Holds the ways that are driven or walked, laid out as in an `Extract`."""

    way_rules: list[WalkingWayRules]
    node_rules: list[WalkingNodeRules]
    rules_of_way: NDArray[np.int32]
    way_of_point: NDArray[np.int32]
    node_of_point: NDArray[np.int32]
    lat_lng: Floats
    rules_of_node: NDArray[np.int32]
    # By point: whether the `Extract` has it too.
    is_driven: NDArray[np.bool_]


def read_extract(path: Path, begin_stage: Callable[[str], None]) -> tuple[Extract, WalkingExtract]:
    """Makes one pass for each kind of object, so their order in the file does not matter."""
    stages = iter(READING_STAGES)
    begin_stage(next(stages))
    file = MapFile(path)
    notes = Counter({Note.DELETED: sum(map(len, file.deleted.values()))})

    begin_stage(next(stages))
    ways = _Ways(file)
    way_of_point, refs = ways.points(notes)
    node_id = np.unique(refs)
    node_of_point = np.searchsorted(node_id, refs).astype(np.int32)
    del refs
    rules_of_way = np.asarray(ways.rule_numbers)
    directions = np.array([_open_directions(rules) for rules in ways.table.rules])[rules_of_way]
    is_driven = (directions > 0)[way_of_point]
    driven_ways, driven_nodes = way_of_point[is_driven], node_of_point[is_driven]
    uses = np.bincount(driven_nodes, minlength=len(node_id))
    is_on_road, is_shared = uses > 0, uses > 1
    del uses
    # Each way is cut wherever another point shares one of its inner nodes.
    is_inner = (driven_ways[:-2] == driven_ways[2:]) & is_shared[driven_nodes[1:-1]]
    check_size(path, ways.directions + int(directions[driven_ways[1:-1][is_inner]].sum()))

    begin_stage(next(stages))
    lat_lng = _locations(file, node_id)
    unknown = np.isnan(lat_lng[is_on_road, 0]).sum()
    ways.locate_missing(node_id, lat_lng)
    notes[Note.NO_NODE_TAGS] = int(unknown - np.isnan(lat_lng[is_on_road, 0]).sum())
    node_table, rules_of_node = _tagged_nodes(file, node_id)
    node_table.count_notes(rules_of_node[is_on_road], notes)

    begin_stage(next(stages))
    extract = Extract(
        way_rules=ways.table.rules,
        node_rules=node_table.rules,
        way_id=np.asarray(ways.ids),
        rules_of_way=rules_of_way,
        way_of_point=driven_ways,
        node_of_point=(np.cumsum(is_on_road, dtype=np.int32) - 1)[driven_nodes],
        node_id=node_id[is_on_road],
        lat_lng=lat_lng[is_on_road],
        rules_of_node=rules_of_node[is_on_road],
        restrictions=list(_restrictions(file, notes)),
        notes=notes,
    )
    return extract, WalkingExtract(
        way_rules=ways.table.walking_rules,
        node_rules=node_table.walking_rules,
        rules_of_way=rules_of_way,
        way_of_point=way_of_point,
        node_of_point=node_of_point,
        lat_lng=lat_lng,
        rules_of_node=rules_of_node,
        is_driven=is_driven,
    )


def check_size(path: Path, segments: int) -> None:
    if segments > MAX_SEGMENTS:
        raise InvalidInput(
            "BAD_MAP",
            f"{path} has more than {MAX_SEGMENTS:,} directed segments, which is the limit. "
            "`osmium extract` cuts out a region.",
        )


class _RuleTable(Generic[Rules, WalkingRules]):
    """Numbers the distinct pairs of rules, and interprets each set of tags once."""

    def __init__(
        self, for_cars: Callable[[Tags], Rules], for_walkers: Callable[[Tags], WalkingRules]
    ) -> None:
        self.rules: list[Rules] = []
        self.walking_rules: list[WalkingRules] = []
        self._for_cars: Callable[[Tags], Rules] = for_cars
        self._for_walkers: Callable[[Tags], WalkingRules] = for_walkers
        self._numbers: dict[tuple[Rules, WalkingRules], int] = {}
        self._is_read = lru_cache(_CACHED_TAG_SETS)(_is_read)
        self._number_of_tags = lru_cache(_CACHED_TAG_SETS)(self.number_of_tags)

    def number(self, tags: Any) -> int:
        is_read = self._is_read
        # Running off the end of osmium's tags throws in C++, which costs more than reading them.
        return self._number_of_tags(*[t for t in islice(tags, len(tags)) if is_read(t[0])])

    def number_of_tags(self, *tags: tuple[str, str]) -> int:
        rules = self._for_cars(dict(tags)), self._for_walkers(dict(tags))
        if rules not in self._numbers:
            self._numbers[rules] = len(self.rules)
            self.rules.append(rules[0])
            self.walking_rules.append(rules[1])
        return self._numbers[rules]

    def count_notes(self, numbers: NDArray[np.int32], notes: Counter[Note]) -> None:
        for rules, count in zip(self.rules, np.bincount(numbers).tolist(), strict=False):
            notes.update(dict.fromkeys(rules.notes, count))


def _is_read(key: str) -> bool:
    return key in walking_profile.READ_KEYS or bool(_READ_KEY.match(key))


class _Ways:
    """Holds every highway and ferry, but the nodes of only those that are driven or walked."""

    def __init__(self, file: MapFile) -> None:
        self._file = file
        self.table = _RuleTable(profile.way_rules, walking_profile.way_rules)
        self.table.number_of_tags()
        self.ids, self._refs = array("q"), array("q")
        self.rule_numbers, self._sizes, self._versions = array("i"), array("i"), array("q")
        # The id, y and x of nodes whose location comes with the way, as from Overpass's `out geom`.
        self._located = array("q")
        self.directions = 0
        with file.reading():
            for way in file.objects("way", KeyFilter("highway", "route")):
                if "highway" in way.tags or way.tags["route"] in profile.FERRY_ROUTES:
                    self._add(way)

    def _add(self, way: Any) -> None:
        number = self.table.number(way.tags)
        directions = _open_directions(self.table.rules[number])
        is_used = directions or self.table.walking_rules[number].is_walked
        nodes = list(islice(way.nodes, len(way.nodes))) if is_used else []
        self.ids.append(way.id)
        self._versions.append(way.version)
        self.rule_numbers.append(number)
        self._sizes.append(len(nodes))
        if not nodes:
            return
        self._refs.extend([node.ref for node in nodes])
        if nodes[0].location.valid() or nodes[-1].location.valid():
            if nodes[0].ref == nodes[-1].ref == 0:
                raise self._file.refusal("has ways without node ids, so they cannot be joined.")
            for node in nodes:
                if node.location.valid():
                    self._located.extend((node.ref, node.y, node.x))
        self.directions += directions
        check_size(self._file.path, self.directions)
        if len(self._refs) > MAX_POINTS:
            raise self._file.refusal(
                f"has more than {MAX_POINTS:,} points on its roads and paths, which is the limit."
            )

    def points(self, notes: Counter[Note]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Returns the way and the node id of each point, without repeats of either."""
        ids, sizes, numbers = map(np.asarray, (self.ids, self._sizes, self.rule_numbers))
        # Of a way that the file repeats, the longest copy is the least clipped.
        order = np.lexsort((-sizes, ids))
        is_repeat = np.flatnonzero(np.diff(ids[order]) == 0)
        before, repeats = order[is_repeat], order[is_repeat + 1]
        versions = np.asarray(self._versions)
        differs = (versions[before] != versions[repeats]) & (versions[before] > 0)
        differs = (differs & (versions[repeats] > 0)) | (numbers[before] != numbers[repeats])
        if differs.any():
            raise self._file.several_versions(f"way {ids[repeats[differs][0]]}")
        is_kept = np.ones(len(ids), np.bool_)
        is_kept[repeats] = False
        notes[Note.DUPLICATE] += len(repeats)
        self.table.count_notes(numbers[is_kept], notes)

        refs, self._refs = np.asarray(self._refs), array("q")
        way_of = np.repeat(np.arange(len(ids), dtype=np.int32), sizes)
        is_point = is_kept[way_of]
        is_point[1:] &= (refs[1:] != refs[:-1]) | (way_of[1:] != way_of[:-1])
        return way_of[is_point], refs[is_point]

    def locate_missing(self, node_id: NDArray[np.int64], lat_lng: Floats) -> None:
        located = np.asarray(self._located).reshape(-1, 3)
        nodes, rows = _find(node_id, located[:, 0])
        is_missing = np.isnan(lat_lng[nodes, 0])
        lat_lng[nodes[is_missing]] = located[rows[is_missing], 1:] / _UNITS_A_DEGREE


def _open_directions(rules: WayRules) -> int:
    forward, backward = rules.directions
    return (forward.speed_kmh > 0) + (backward.speed_kmh > 0)


def _locations(file: MapFile, node_id: NDArray[np.int64]) -> Floats:
    lat_lng = np.full((len(node_id), 2), np.nan)
    stream = file.objects("node", *_road_node_filters(file, node_id))
    while True:
        batch = array("q")
        for node in islice(stream, _NODES_A_BATCH):
            at = node.location
            batch.extend((node.id, at.y, at.x))
        if not batch:
            return lat_lng
        read = np.asarray(batch).reshape(-1, 3)
        read = read[(np.abs(read[:, 1:]) <= np.array([90, 180]) * _UNITS_A_DEGREE).all(axis=1)]
        nodes, rows = _find(node_id, read[:, 0])
        earlier, places = lat_lng[nodes], read[rows, 1:] / _UNITS_A_DEGREE
        lat_lng[nodes] = places
        has_moved = (lat_lng[nodes] != places) | (np.abs(earlier - places) > 0)
        if has_moved.any():
            raise file.several_versions(f"node {node_id[nodes[has_moved.any(axis=1)][0]]}")


def _road_node_filters(file: MapFile, node_id: NDArray[np.int64]) -> list[IdFilter]:
    """Lets osmium skip the nodes of buildings and the like, where that repays its set of ids."""
    if file.path.stat().st_size < _FILTERED_FROM_BYTES or len(node_id) == 0:
        return []
    if node_id[0] < 0 or node_id[-1] >> _ID_BLOCK_BITS >= _MAX_ID_BLOCKS:
        return []
    return [IdFilter(node_id.data)]


def _tagged_nodes(
    file: MapFile, node_id: NDArray[np.int64]
) -> tuple[_RuleTable[NodeRules, WalkingNodeRules], NDArray[np.int32]]:
    """Returns the distinct rules, and each node's. The first are those of a node without tags."""
    table = _RuleTable(profile.node_rules, walking_profile.node_rules)
    table.number_of_tags()
    tagged = array("q")
    with file.reading():
        for node in file.objects("node", KeyFilter(*profile.NODE_KEYS, *walking_profile.NODE_KEYS)):
            if number := table.number(node.tags):
                tagged.extend((node.id, number))
    ids, numbers = np.asarray(tagged).reshape(-1, 2).T
    nodes, rows = _find(node_id, ids)
    rules_of_node = np.zeros(len(node_id), np.int32)
    rules_of_node[nodes] = numbers[rows]
    return table, rules_of_node


def _restrictions(file: MapFile, notes: Counter[Note]) -> Iterator[TurnRestriction]:
    types = TagFilter(*(("type", name) for name in profile.RESTRICTION_TYPES))
    versions: dict[int, int] = {}
    with file.reading():
        for relation in file.objects("relation", types):
            if relation.id in versions:
                if len({versions[relation.id], relation.version} - {0}) > 1:
                    raise file.several_versions(f"relation {relation.id}")
                notes[Note.DUPLICATE] += 1
                continue
            versions[relation.id] = relation.version
            members = [(member.role, member.type, member.ref) for member in relation.members]
            refs = [
                [ref for *found, ref in members if found == wanted]
                for wanted in (["from", "w"], ["via", "n"], ["via", "w"], ["to", "w"])
            ]
            kinds = profile.restriction_kinds(dict(relation.tags))
            notes[Note.UNKNOWN_RESTRICTION] += not kinds
            for kind, when in kinds:
                notes[Note.UNREADABLE_CONDITION] += when.times == Times.UNREADABLE
                yield TurnRestriction(kind.startswith("only_"), when, *refs)


def _find(
    node_id: NDArray[np.int64], ids: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Returns the nodes that `ids` name, and the positions in `ids` that name them."""
    nodes = np.searchsorted(node_id, ids)
    rows = np.flatnonzero(nodes < len(node_id))
    rows = rows[node_id[nodes[rows]] == ids[rows]]
    return nodes[rows], rows
