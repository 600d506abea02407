"""Free-flow durations and distances against OSRM's answers on three maps.

Run as `python -m benchmarks.roads.osrm_agreement DATA`.

Some of our rules differ from OSRM's on purpose. They are undone one after another, by snapping to
any road and by editing the map's tags, and a pair is set apart under the first that changes our
answer. OSRM's answer has no part in that choice.
"""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import osmium
from scipy import stats

from benchmarks.workload import data_folder
from shunlu._native import SnapTo
from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.roads import profile
from shunlu.roads.access import Tags
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads
from shunlu_kernels.earth import Floats

CITIES = ("manhattan", "heidelberg", "porto")
# A link that is cut elsewhere rounds differently, in seconds and in metres.
ROUNDING = 0.5

Edit = Callable[[Tags, bool], Tags]


def without_timed_bans(tags: Tags, is_way: bool) -> Tags:
    timed = ("conditional", "seasonal", "opening_hours")
    return {key: value for key, value in tags.items() if not any(word in key for word in timed)}


def without_private_gates_and_drives(tags: Tags, is_way: bool) -> Tags:
    """OSRM lets any route through a private gate, and leaves out every private service road."""
    if not is_way:
        return {"barrier": "gate"} if profile.node_rules(tags).ends_only else tags
    return {} if any(d.is_private_drive for d in profile.way_rules(tags).directions) else tags


def without_added_roads(tags: Tags, is_way: bool) -> Tags:
    is_added = tags.get("highway") == "road" or tags.get("route") in profile.FERRY_ROUTES
    return {} if is_way and is_added else tags


EDITS: dict[str, Edit] = {
    "a timed ban": without_timed_bans,
    "a private gate or drive": without_private_gates_and_drives,
    "a ferry or highway=road": without_added_roads,
}


def write_edited(source: Path, out: Path, edit: Edit) -> None:
    with osmium.SimpleWriter(out) as writer:
        tagged = osmium.FileProcessor(source).with_filter(osmium.filter.EmptyTagFilter())
        for each in tagged.handler_for_filtered(writer):
            writer.add(each.replace(tags=edit(dict(each.tags), each.is_way())))


def answers(roads: Roads, pairs: Floats, to: SnapTo) -> Floats:
    """Returns each pair's duration and distance. Those of a pair with no route are infinite."""

    def answer(pair: list[float]) -> tuple[float, float]:
        try:
            start, end = (roads.snap(Place(*at), "place", to=to) for at in (pair[:2], pair[2:]))
            cost = roads.cost(start, end, "place")
        except InvalidInput:
            return math.inf, math.inf
        return cost.duration_s, cost.distance_m

    return np.array([answer(pair) for pair in pairs.tolist()])


def answers_by_rule(map_file: Path, pairs: Floats) -> Iterator[tuple[str, Floats]]:
    """Yields our own answers, and then each rule with the answers once it too is undone."""
    with TemporaryDirectory() as temporary:

        def built(file: Path) -> Roads:
            build_roads(file, Path(temporary, "roads"), free_flow=True)
            return Roads.load(Path(temporary, "roads"))

        roads = built(map_file)
        yield "", answers(roads, pairs, SnapTo.PREFER_STOP)
        yield "an end where no car may stop", answers(roads, pairs, SnapTo.ANY_ROAD)
        for rule, edit in EDITS.items():
            edited = Path(temporary, f"{edit.__name__}.osm.pbf")
            write_edited(map_file, edited, edit)
            map_file = edited
            yield rule, answers(built(map_file), pairs, SnapTo.ANY_ROAD)


def percentile(errors: Floats, share: float) -> str:
    """Formats a quantile with its 95% confidence interval, from order statistics."""
    low, high = stats.quantile_test(errors, p=share).confidence_interval()
    return f"{np.quantile(errors, share, method='higher'):.2%} ({low:.2%} to {high:.2%})"


def print_errors(title: str, ours: Floats, theirs: Floats) -> None:
    print(f"  {title}: {len(ours)} pairs, {np.isinf(ours[:, 0]).sum()} with no route")
    for name, errors in zip(("duration", "distance"), np.abs(ours / theirs - 1).T, strict=True):
        median, tail = (percentile(errors, share) for share in (0.5, 0.9))
        print(f"    {name}  median {median}, 90th percentile {tail}")


def main(data: Path) -> None:
    print("Absolute error against OSRM, with 95% confidence intervals. No route counts as a miss.")
    for city in CITIES:
        print(city)
        rows = np.loadtxt(data / "osrm" / f"{city}.csv", delimiter=",", skiprows=1)
        pairs, theirs = rows[:, :4], rows[:, 4:]
        (_, ours), *undone = answers_by_rule(data / "maps" / f"{city}.osm.pbf", pairs)
        is_kept = np.ones(len(pairs), np.bool_)
        for rule, changed in undone:
            is_same = np.isclose(changed, ours, rtol=0, atol=ROUNDING).all(axis=1)
            print(f"  set apart for {rule}: {(is_kept & ~is_same).sum()}")
            is_kept &= is_same
        print_errors("the rest", ours[is_kept], theirs[is_kept])
        print_errors("all", ours, theirs)
        print_errors("all, with those rules undone", undone[-1][1], theirs)


if __name__ == "__main__":
    main(data_folder(__doc__))
