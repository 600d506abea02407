import json
import shutil
from contextlib import suppress
from io import BytesIO
from itertools import pairwise, product

import numpy as np
import pytest

from shunlu import _native
from shunlu.checksums import checksum
from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place
from shunlu.matching.items import Order, Trip, Window
from shunlu.roads.build import index_streets
from shunlu.roads.network import Roads
from tests.fuzz.damage import (
    damaged_array,
    damaged_bytes,
    damaged_json,
    fuzz,
    replaced,
    with_wrong_value,
)
from tests.matching.engine import NOW, Engine
from tests.towns import draw

# Enough pieces for a tree of boxes, a restriction for copies of segments, and from k on a chain of
# enough junctions for several cells.
CHAIN = "k" + "".join(chr(0x4E00 + i) for i in range(230))
TOWN = draw(
    f"""
    a--b--c--g
    1  |  |  |
    d--e--f2-h
       3  |  |
       i--j--{"--".join(CHAIN)}
    """,
    ways={"ab": {}, "bcfe": {"oneway": "yes"}, "be": {}, "de": {}, "cghkjie": {}, "hfj": {}}
    | {a + b: {} for a, b in pairwise(CHAIN)},
    restrictions=[("ab", ["be"], "de", {"restriction": "no_u_turn"})],
)
SPEEDS = TOWN.live_speeds(ab=10, be=0, **{CHAIN[100:102]: 5})


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(TOWN.folder, tmp_path / "roads")


def loaded(folder):
    """Loads into memory, where the address sanitizer sees bounds. Returns None if refused."""
    roads = attempt(Roads.load, folder, in_memory=True)
    if isinstance(roads, InvalidInput):
        assert roads.reason in ("BAD_ROADS", "BAD_TIMEZONE")
        return None
    return roads


def use(roads):
    """Queries the roads. Answers may be wrong or refused, but none may hang or overrun."""
    places = [*map(TOWN.at, "a123k" + CHAIN[110::120]), TOWN.at("2", heading_deg=90)]
    anchors = [roads.snap(place, "place", np.inf) for place in places[:-1]]
    roads.map.table(anchors, anchors * 9)
    roads.some_piece()
    for door, stop in product(places[:-1], anchors):
        _native.meeting_points(roads.map, (door.lat, door.lng), stop.lat_lng, 300, np.inf)
        roads.walk_line(door, Place(*stop.lat_lng))
    for ends in product(anchors, repeat=2):
        with suppress(InvalidInput):
            assert np.isfinite(roads.line(ends, 1)).all()
    soon, engine = Window(NOW, NOW + 900), Engine(roads)
    for speeds, (start, end) in product((None, SPEEDS), zip(places, places[2:], strict=False)):
        engine.index.use_live_speeds(speeds, NOW)
        order = Order("o", start, end, soon, max_walk_m=300 if start is places[1] else 0)
        trip = Trip("t", places[0], end, window=soon)
        with suppress(InvalidInput):
            engine.put(order, trip)
            engine.match_orders(trip), engine.match_trips(order), engine.check_pair(trip, order)


def unsealed_manifest(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["checksum"]
    return manifest


def load_forged(folder, name, array):
    """Loads the roads with one array replaced, and its checksum recomputed."""
    manifest, saved = unsealed_manifest(folder), BytesIO()
    manifest["checksums"][name] = checksum(array.tobytes())
    np.save(saved, array)
    with (
        replaced(folder / f"{name}.npy", saved.getvalue()),
        replaced(folder / "manifest.json", json.dumps(manifest).encode()),
    ):
        return loaded(folder)


def test_a_damaged_file_is_refused_unless_it_still_means_the_same(folder):
    def trial(rng):
        file = rng.choice([*sorted(folder.iterdir()), *[folder / "manifest.json"] * 5])
        with replaced(file, damaged_bytes(rng, file.read_bytes())):
            if (roads := loaded(folder)) is None:
                return True
        assert roads.manifest == TOWN.roads.manifest
        for name, array in TOWN.roads.arrays.items():
            np.testing.assert_array_equal(roads.arrays[name], array, strict=True)
        return False

    assert fuzz(100, trial) > 0.8


def test_a_forged_array_is_refused_or_safe_to_use(folder):
    def trial(rng):
        name, array = rng.choice(sorted(TOWN.roads.arrays.items()))
        if name.startswith(("map.", "walk.")) and array.size and rng.random() < 0.8:
            # These are records of two-, four- and eight-byte fields.
            words = ("u2", "u4", "f4", "i8", "f8")
            word = rng.choice([each for each in words if array.shape[1] % int(each[1]) == 0])
            array = with_wrong_value(rng, array.view(word)).view(np.uint8)
        else:
            array = damaged_array(rng, array)
        if (roads := load_forged(folder, name, array)) is None:
            return True
        use(roads)
        if not name.startswith("map."):
            attempt(index_streets, roads.streets, roads.traffic, roads.manifest)
        return False

    assert 0.3 < fuzz(200, trial) < 0.9


def test_a_forged_manifest_is_refused_or_safe_to_use(folder):
    def trial(rng):
        text = json.dumps(damaged_json(rng, unsealed_manifest(folder)))
        with replaced(folder / "manifest.json", text.encode()):
            if (roads := loaded(folder)) is None:
                return True
        use(roads)
        return False

    assert 0.5 < fuzz(50, trial) < 1


def test_turns_that_lead_nowhere_or_round_and_round_end_in_a_refusal(folder):
    for vertex in range(0, len(TOWN.roads.arrays["map.segment_of"]), 7):
        turns = TOWN.roads.arrays["map.turns"].view(np.uint32).copy()
        turns[:, 0] = vertex
        roads = load_forged(folder, "map.turns", turns.view(np.uint8))
        with pytest.raises(InvalidInput, match="turns and the shortcuts disagree"):
            roads.line([roads.snap(TOWN.at(name), "place") for name in "akad"], 1)
