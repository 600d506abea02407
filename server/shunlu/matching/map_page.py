"""One HTML file, which needs no network, with a trip, its matches and the detour of each."""

from collections.abc import Mapping
from datetime import datetime
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np
from numpy.typing import ArrayLike

from shunlu.matching.files import Matched
from shunlu.matching.items import Order
from shunlu.matching.terrain import Mapped
from shunlu.roads.streets import ROAD_CLASSES
from shunlu_kernels.earth import Floats

MAX_DRAWN_MATCHES = 100
_METRES_A_DEGREE = 111_195
_TOLERANCE_M = 2


def write_map(path: Path, terrain: Mapped, matched: Matched, orders: Mapping[str, Order]) -> None:
    roads, trip = terrain.roads, matched.trip
    canvas = _Canvas(trip.origin.lat, trip.origin.lng)
    origin = terrain.anchor(trip.origin, "origin")
    end = [terrain.anchor(trip.destination, "destination")] if trip.destination else []
    solo = canvas.project(roads.line([origin, *end], _TOLERANCE_M))
    drawn, rows, detours, pins, stops = [solo], [], [], [], []
    for rank, (id, fit) in enumerate(
        zip(matched.order_ids[:MAX_DRAWN_MATCHES], matched.rows, strict=False), 1
    ):
        pickup, dropoff = (terrain.anchor(at, "") for at in (orders[id].pickup, orders[id].dropoff))
        before, ride, after = (
            canvas.project(roads.line(leg, _TOLERANCE_M))
            for leg in ([origin, pickup], [pickup, dropoff], [dropoff, *end])
        )
        drawn += [before, ride, after]
        detours.append(
            f'<g class="detour" data-rank="{rank}"><path class="empty" d="{_path(before, after)}"/>'
            f'<path class="ride" d="{_path(ride)}"/></g>'
        )
        stops.append(
            f'<g class="detour" data-rank="{rank}">'
            f"{_pin(ride[0], 'stop', 'P')}{_pin(ride[-1], 'stop', 'D')}</g>"
        )
        pins.append(f'<g data-rank="{rank}">{_pin(ride[0], "pickup", str(rank))}</g>')
        overlap = f"{fit['overlap']:.0%}" if end else "–"
        rows.append(
            f'<tr data-rank="{rank}" tabindex="0"><td>{rank}<td class="id">{escape(id)}'
            f"<td>{_minutes(fit['detour_s'])}<td>{overlap}<td>{fit['ride_m'] / 1000:.1f} km"
            f"<td>{datetime.fromtimestamp(fit['pickup_time_s'], roads.zone):%H:%M}"
        )

    points = np.concatenate(drawn)
    margin_m = 300 + 0.06 * np.ptp(points, axis=0).max()
    low, high = points.min(axis=0) - margin_m, points.max(axis=0) + margin_m
    assert trip.window
    leaves = datetime.fromtimestamp(trip.window.earliest_s, roads.zone)
    page = Template(
        files(__package__).joinpath("map_page.html").read_text(encoding="utf-8")
    ).substitute(
        trip=escape(trip.id),
        leaves=f"{leaves:%a %d %b %Y, %H:%M %Z}",
        feasible=f"{matched.feasible_count:,}",
        listed=len(rows),
        ranker=escape(matched.ranker),
        source=escape(roads.description),
        view=" ".join(f"{value:.0f}" for value in (*low, *(high - low))),
        rows="\n".join(rows),
        streets=_streets(terrain, canvas, (low + high) / 2, 1.5 * (high - low).max()),
        solo=_path(solo),
        pins="\n".join(reversed(pins)),
        detours="\n".join(detours),
        stops="\n".join(stops),
        ends=_flag(solo[0], "A") + (_flag(solo[-1], "B") if end else ""),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


class _Canvas:
    """Metres east and south of a centre."""

    def __init__(self, lat: float, lng: float) -> None:
        self._lat, self._lng = lat, lng

    def project(self, lat_lng: ArrayLike) -> Floats:
        lat, lng = np.asarray(lat_lng).T
        east = ((lng - self._lng + 180) % 360 - 180) * np.cos(np.radians(self._lat))
        return np.column_stack([east * _METRES_A_DEGREE, (self._lat - lat) * _METRES_A_DEGREE])


def _streets(terrain: Mapped, canvas: _Canvas, centre: Floats, reach_m: float) -> str:
    streets = terrain.roads.streets
    is_near = (np.abs(canvas.project(streets.middles()) - centre) < reach_m).all(axis=1)
    is_drawn = is_near & terrain.roads.map.drivable().reshape(-1, 2).any(axis=1)
    points, starts = canvas.project(streets.lat_lng), streets.shape_starts
    layers = []
    for number, name in reversed(list(enumerate(ROAD_CLASSES))):
        links = np.flatnonzero(is_drawn & (streets.road_class == number))
        shapes = (points[starts[link] : starts[link + 1]] for link in links)
        layers.append(f'<path class="street {name}" d="{_path(*shapes)}"/>')
    return "\n".join(layers)


def _path(*lines: Floats) -> str:
    return "".join("M" + " ".join(f"{x:.0f},{y:.0f}" for x, y in line.tolist()) for line in lines)


def _pin(at: Floats, kind: str, label: str) -> str:
    return (
        f'<g transform="translate({at[0]:.0f},{at[1]:.0f})"><g class="pin {kind}">'
        f'<circle r="10"/><text>{label}</text></g></g>'
    )


def _flag(at: Floats, label: str) -> str:
    """It stands above its place, where a rider's pin may be too."""
    return (
        f'<g transform="translate({at[0]:.0f},{at[1]:.0f})"><g class="pin end">'
        f'<path d="M0,0 -7,-16H7Z"/><circle cy="-22" r="10"/><text y="-22">{label}</text></g></g>'
    )


def _minutes(duration_s: float) -> str:
    minutes, seconds = divmod(round(duration_s), 60)
    return f"+{minutes}:{seconds:02}"
