"""Draws the HTML map: a file that needs no network, with streets to pan and zoom, and a panel."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from shunlu.errors import InvalidInput
from shunlu.roads.network import Roads
from shunlu.roads.streets import ROAD_CLASSES
from shunlu_kernels.earth import Floats

_METRES_A_DEGREE = 111_195


class Viewport(NamedTuple):
    """Holds the corners of the area that is shown."""

    low: Floats
    high: Floats

    def __str__(self) -> str:
        return " ".join(f"{value:.0f}" for value in (*self.low, *(self.high - self.low)))


class Canvas:
    """Projects places to metres east and south of a centre."""

    def __init__(self, lat: float, lng: float) -> None:
        self._lat, self._lng = lat, lng

    def project(self, lat_lng: ArrayLike) -> Floats:
        lat, lng = np.asarray(lat_lng).T
        east = ((lng - self._lng + 180) % 360 - 180) * np.cos(np.radians(self._lat))
        return np.column_stack([east * _METRES_A_DEGREE, (self._lat - lat) * _METRES_A_DEGREE])

    def write(
        self,
        path: Path,
        title: str,
        roads: Roads | None,
        views: Sequence[Viewport],
        shapes: Sequence[str],
        panel: str,
    ) -> None:
        page = self.page(title, roads, views, shapes, panel)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(page, encoding="utf-8")
        except OSError as error:
            message = f"{path} cannot be written: {error.strerror}."
            raise InvalidInput("BAD_FILE", message) from error

    def page(
        self,
        title: str,
        roads: Roads | None,
        views: Sequence[Viewport],
        shapes: Sequence[str],
        panel: str,
    ) -> str:
        """The page opens on the first view. `shapes` and `panel` are HTML."""
        return template(__package__, "drawing.html").substitute(
            title=escape(title),
            view=views[0],
            streets=self._streets(roads, views) if roads else "",
            shapes="\n".join(shapes),
            panel=panel,
        )

    def _streets(self, roads: Roads, views: Sequence[Viewport]) -> str:
        streets = roads.streets
        middles = self.project(streets.middles())
        is_drawn = np.zeros(len(middles), np.bool_)
        for low, high in views:
            is_drawn |= (np.abs(middles - (low + high) / 2) < 1.5 * (high - low).max()).all(axis=1)
        is_drawn &= roads.map.drivable().reshape(-1, 2).any(axis=1)
        points, starts = self.project(streets.lat_lng), streets.shape_starts
        layers = []
        for number, name in reversed(list(enumerate(ROAD_CLASSES))):
            links = np.flatnonzero(is_drawn & (streets.road_class == number))
            shapes = (points[starts[link] : starts[link + 1]] for link in links)
            layers.append(f'<path class="street {name}" d="{outline(*shapes)}"/>')
        return "\n".join(layers)


def template(package: str | None, name: str) -> Template:
    return Template(files(package or "").joinpath(name).read_text(encoding="utf-8"))


def view_of(lines: Sequence[Floats]) -> Viewport:
    points = np.concatenate(lines)
    margin_m = 300 + 0.06 * np.ptp(points, axis=0).max()
    return Viewport(points.min(axis=0) - margin_m, points.max(axis=0) + margin_m)


def outline(*lines: Floats) -> str:
    return "".join("M" + " ".join(f"{x:.0f},{y:.0f}" for x, y in line.tolist()) for line in lines)


def pin(at: Floats, kind: str, label: str) -> str:
    return (
        f'<g transform="translate({at[0]:.0f},{at[1]:.0f})"><g class="pin {kind}">'
        f'<circle r="10"/><text>{label}</text></g></g>'
    )


def flag(at: Floats, label: str) -> str:
    """Draws a label above its place, since a rider's pin may be at the place itself."""
    return (
        f'<g transform="translate({at[0]:.0f},{at[1]:.0f})"><g class="pin end">'
        f'<path d="M0,0 -7,-16H7Z"/><circle cy="-22" r="10"/><text y="-22">{label}</text></g></g>'
    )


def dots(points: Floats) -> str:
    """Outlines a line of no length at each point, which its round cap draws as a dot."""
    return "".join(f"M{x:.0f},{y:.0f}h0" for x, y in points.tolist())
