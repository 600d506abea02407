"""Draws a replay's cars and waiting riders, with a slider for the time."""

import math
from collections.abc import Sequence
from datetime import datetime
from html import escape

import msgspec
import numpy as np

from shunlu.matching.replay.history import History
from shunlu.matching.replay.outcome import Outcome
from shunlu.matching.settings import ORDER_WINDOW_S
from shunlu.roads.drawing import Canvas, template, view_of
from shunlu.roads.network import Roads
from shunlu_kernels.earth import Floats

# These keep the page at a few megabytes, however long the history is.
_MAX_FRAMES = 300
_SHORTEST_FRAME_S = 30
_UNIT_M = 10


def map_page(history: History, outcomes: Sequence[Outcome], roads: Roads) -> str:
    orders = [each.item for each in history.orders]
    canvas = Canvas(orders[0].pickup.lat, orders[0].pickup.lng)
    pickups = canvas.project([(order.pickup.lat, order.pickup.lng) for order in orders])
    windows = [order.window for order in orders if order.window]
    opens_s = [each.opens_s for each in history.orders]
    closes_s = [w.latest_s or w.earliest_s + ORDER_WINDOW_S for w in windows]
    first_s, last_s = min(opens_s), max(*closes_s, *opens_s)
    frame_s = _SHORTEST_FRAME_S * math.ceil(
        (last_s - first_s + 1) / _MAX_FRAMES / _SHORTEST_FRAME_S
    )
    frames_s = np.arange(first_s - first_s % frame_s, last_s + frame_s, frame_s)

    def frames_of(times_s: Sequence[float]) -> list[int]:
        """NaN comes after the last frame."""
        return [int(each) for each in np.searchsorted(frames_s, times_s)]

    data = {
        "unit": _UNIT_M,
        "times": [f"{datetime.fromtimestamp(t, roads.zone):%a %H:%M:%S}" for t in frames_s],
        "pickups": np.round(pickups / _UNIT_M).astype(int).tolist(),
        "opens": frames_of(opens_s),
        "closes": frames_of(closes_s),
        "policies": [
            {
                "boards": frames_of([ride.pickup_s for ride in outcome.rides]),
                "cars": _cars(canvas, outcome, frames_s),
            }
            for outcome in outcomes
        ],
    }
    panel = template(__package__, "map_page.html").substitute(
        policies="".join(
            f'<option value="{i}">{escape(outcome.policy.description)}'
            for i, outcome in enumerate(outcomes)
        ),
        data=msgspec.json.encode(data).decode(),
        source=escape(roads.description),
    )
    shapes = [f'<path class="dots" id="{id}"/>' for id in ("unserved", "waiting", "empty", "taken")]
    return canvas.page("Replay", roads, [view_of([pickups])], shapes, panel)


def _cars(canvas: Canvas, outcome: Outcome, frames_s: Floats) -> list[list[int]]:
    """Each car has its first frame, then for each frame its step east and south, and its riders."""
    cars = []
    for track, rides_s in zip(outcome.tracks, outcome.on_board_s, strict=True):
        first, end = np.searchsorted(frames_s, track[[0, -1], 0]) if len(track) else (0, 0)
        if first < end:
            times_s = frames_s[first:end]
            places = [
                np.interp(times_s, track[:, 0], axis) for axis in canvas.project(track[:, 1:]).T
            ]
            steps = np.diff(np.round(np.array(places) / _UNIT_M), prepend=0)
            riders = sum(
                ((a <= times_s) & (times_s < b) for a, b in rides_s), np.zeros(len(times_s))
            )
            cars.append([int(first), *np.vstack([steps, riders]).T.ravel().astype(int).tolist()])
    return cars
