"""Draws the flagged trips of a scan on a map, one at a time, beside their alerts."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from html import escape
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import tzfpy

from shunlu.geo import Place
from shunlu.roads.drawing import Canvas, Viewport, outline, pin, template, view_of
from shunlu.roads.network import Roads
from shunlu.safety.watch.alerts import Alert, AlertKind
from shunlu.safety.watch.measuring import planned_line
from shunlu.safety.watch.plans import centre_of
from shunlu.safety.watch.points import unpacked
from shunlu.safety.watch.trip import WatchedTrip
from shunlu.zones import time_zone

MAX_DRAWN_TRIPS = 300
# A person's own word comes first, and then what the car did. The phones come last, since a rider
# who got out early or a flat battery explains most of their alerts.
GRAVEST_FIRST = (
    AlertKind.DISTRESS,
    AlertKind.ABNORMAL_STOP,
    AlertKind.DEVIATION,
    AlertKind.PHONES_APART,
    AlertKind.LOST_SIGNAL,
)


def write_map(
    path: Path, file_name: str, trips: Sequence[WatchedTrip], roads: Roads | None, zone: ZoneInfo
) -> int:
    """Returns how many flagged trips it drew. If none is flagged, it draws the first trip.

    Times are local to the map, or else to each trip. `zone` serves for a place that has none.
    """
    flagged = sorted((trip for trip in trips if trip.alerts), key=_gravity)
    drawn = flagged[:MAX_DRAWN_TRIPS] or trips[:1]
    zones = [roads.zone if roads else _zone_of(trip) or zone for trip in drawn]
    is_one_zone = len(set(zones)) == 1
    canvas = Canvas(*centre_of(drawn[0].plans)[:2])
    shapes, views, sections = [], [], []
    for number, (trip, local) in enumerate(zip(drawn, zones, strict=True), 1):
        shape, view = _draw(trip, canvas, roads)
        shapes.append(f'<g class="trip" data-trip="{number}">{shape}</g>')
        views.append(view)
        alerts = "".join(_describe(alert, local) for alert in trip.alerts)
        where = "" if is_one_zone else f' <span class="zone">{escape(local.key)}</span>'
        sections.append(
            f'<section data-trip="{number}" data-view="{view}" tabindex="0">'
            f"<b>{escape(trip.id)}</b>{where}<ol>{alerts}</ol></section>"
        )
    summary = f"{len(flagged):,} of {len(trips):,} trips have an alert."
    if len(drawn) < len(flagged):
        summary += f" The gravest {len(drawn)} are drawn, and the table has them all."
    elif len(flagged) > 1:
        summary += " The gravest come first."
    panel = template(__package__, "map_page.html").substitute(
        file=escape(file_name),
        summary=summary,
        filters=_filters(flagged, drawn) if flagged else "",
        trips="\n".join(sections),
        zone=escape(zones[0].key) if is_one_zone else "each trip's own zone",
        source=escape(roads.description) if roads else "none",
    )
    canvas.write(path, f"Alerts in {file_name}", roads, views, shapes, panel)
    return min(len(flagged), len(drawn))


def _kinds(trip: WatchedTrip) -> set[AlertKind]:
    return {alert.kind for alert in trip.alerts}


def _gravity(trip: WatchedTrip) -> list[bool]:
    """Sorts by a trip's gravest kind of alert, and then by its next gravest."""
    return [kind not in _kinds(trip) for kind in GRAVEST_FIRST]


def _zone_of(trip: WatchedTrip) -> ZoneInfo | None:
    place = trip.stops[0].place
    name = tzfpy.get_tz(place.lng, place.lat)
    return time_zone(name) if name else None


def _filters(flagged: Sequence[WatchedTrip], drawn: Sequence[WatchedTrip]) -> str:
    """Offers each kind that some trip has, with its number of trips."""

    def button(value: str, shown: int, total: int) -> str:
        count = f"{shown:,}" if shown == total else f"{shown:,} of {total:,}"
        state = " checked" if value == "all" else "" if shown else " disabled"
        return (
            f'<label><input type="radio" name="kind" value="{value}"{state}>'
            f"{value.replace('_', ' ')} ({count})</label>"
        )

    shown, total = (Counter(k for trip in each for k in _kinds(trip)) for each in (drawn, flagged))
    kinds = (button(kind, shown[kind], total[kind]) for kind in GRAVEST_FIRST if total[kind])
    return button("all", len(drawn), len(flagged)) + "".join(kinds)


def _draw(trip: WatchedTrip, canvas: Canvas, roads: Roads | None) -> tuple[str, Viewport]:
    valid = trip.valid_points()
    phones = (unpacked(valid, phone, trip.zero_s) for phone in range(len(trip.riders) + 1))
    tracks = [np.array(points).reshape(-1, 3) for points in phones]
    car = next((track for track in tracks if len(track)), tracks[0])
    stops = [stop.place for stop in trip.stops]
    start = Place(*car[0, 1:].tolist()) if len(car) else stops[0]
    legs = [canvas.project(planned_line(a, b, roads)) for a, b in pairwise([start, *stops])]
    lines = [canvas.project(track[:, 1:]) for track in tracks]

    shapes = [f'<path class="planned" d="{outline(*legs)}"/>']
    shapes += (
        f'<path class="{"rider" if phone else "driven"}" d="{outline(line)}"/>'
        for phone, line in enumerate(lines)
        if len(line)
    )
    pins = [pin(legs[0][0], "end", "A"), *(pin(leg[-1], "end", "") for leg in legs[:-1])]
    pins.append(pin(legs[-1][-1], "end", "B"))
    for number, alert in enumerate(trip.alerts, 1):
        during = car[(alert.start_s <= car[:, 0]) & (car[:, 0] <= (alert.end_s or math.inf))]
        if len(during) and alert.kind is not AlertKind.DISTRESS:
            line = outline(canvas.project(during[:, 1:]))
            shapes.append(f'<path class="episode" data-kind="{alert.kind}" d="{line}"/>')
        if place := alert.place:
            mark = pin(canvas.project([(place.lat, place.lng)])[0], "alert", str(number))
            pins.append(f'<g data-kind="{alert.kind}">{mark}</g>')
    return "".join(shapes + pins), view_of(legs + lines)


def _describe(alert: Alert, zone: ZoneInfo) -> str:
    when = datetime.fromtimestamp(alert.time_s, zone)
    why = " ".join(reason.sentence for reason in alert.reasons)
    if not alert.place:
        why += " No position had been reported."
    return (
        f'<li data-kind="{alert.kind}">{when:%d %b %H:%M}, '
        f"<em>{alert.kind.replace('_', ' ')}</em><small>{escape(why)}</small>"
    )
