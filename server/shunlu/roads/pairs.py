"""Routes a table of origin-destination pairs."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from shunlu.journeys import journey_columns, start_time_column
from shunlu.roads.drives import Router
from shunlu.roads.network import Roads
from shunlu.roads.weights import WeightSelector
from shunlu.tables import Rows

PAIR_COLUMNS = (
    *journey_columns("origin", "destination"),
    start_time_column("departure_time", required=False),
)


def route_pairs(
    roads: Roads,
    pairs: Rows,
    out: Path,
    snap_radius_m: float,
    now_s: float,
    advance: Callable[[], None],
) -> int:
    """Writes every row with its answer or its error, and returns how many have an answer."""
    selector = WeightSelector(roads)

    def route(row: int) -> tuple[float, float]:
        ends = [
            (roads.snap(pairs.place(end, row), end, snap_radius_m), end)
            for end in ("origin", "destination")
        ]
        departure_s = pairs.number("departure_time", row)
        router = Router(
            selector, snap_radius_m, now_s if departure_s is None else departure_s, now_s
        )
        (cost,) = router.drive(ends).legs
        map_s = cost.duration_s
        duration_s = map_s if departure_s is None else roads.drive_s(departure_s, map_s)
        return round(duration_s, 2), cost.distance_m

    routed = pairs.each(route, advance)
    answers = np.full((len(pairs), 2), np.nan)
    answers[list(routed)] = np.reshape(list(routed.values()), (-1, 2))
    errors = [""] * len(pairs)
    for row, error in pairs.table.problems.items():
        errors[row] = f"{error.reason}: {error}"
    pairs.table.write_with(
        out, {"duration_s": answers[:, 0], "distance_m": answers[:, 1], "error": errors}
    )
    return len(routed)
