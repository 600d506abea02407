"""Draws the flagged trips of a scan on a map, one at a time, beside their alerts."""

import math
from collections.abc import Sequence
from datetime import datetime
from html import escape
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from shunlu.geo import Place
from shunlu.roads.drawing import Canvas, Viewport, outline, pin, template, view_of
from shunlu.roads.network import Roads
from shunlu.safety.watch.alerts import Alert
from shunlu.safety.watch.measuring import planned_line
from shunlu.safety.watch.plans import centre_of
from shunlu.safety.watch.points import unpacked
from shunlu.safety.watch.trip import WatchedTrip

MAX_DRAWN_TRIPS = 300


def write_map(
    path: Path, file_name: str, trips: Sequence[WatchedTrip], roads: Roads | None, zone: ZoneInfo
) -> int:
    """Returns how many flagged trips it drew. If none is flagged, it draws the first trip."""
    flagged = [trip for trip in trips if trip.alerts]
    drawn = flagged[:MAX_DRAWN_TRIPS] or trips[:1]
    canvas = Canvas(*centre_of(drawn[0].plans)[:2])
    shapes, views, sections = [], [], []
    for number, trip in enumerate(drawn, 1):
        shape, view = _draw(trip, canvas, roads)
        shapes.append(f'<g class="trip" data-trip="{number}">{shape}</g>')
        views.append(view)
        alerts = "".join(_describe(alert, zone) for alert in trip.alerts)
        sections.append(
            f'<section data-trip="{number}" data-view="{view}" tabindex="0">'
            f"<b>{escape(trip.id)}</b><ol>{alerts}</ol></section>"
        )
    summary = f"{len(flagged):,} of {len(trips):,} trips have an alert."
    if len(drawn) < len(flagged):
        summary += f" The first {len(drawn)} are drawn."
    panel = template(__package__, "map_page.html").substitute(
        file=escape(file_name),
        summary=summary,
        trips="\n".join(sections),
        zone=escape(zone.key),
        source=escape(roads.description) if roads else "none",
    )
    canvas.write(path, f"Alerts in {file_name}", roads, views, shapes, panel)
    return min(len(flagged), len(drawn))


def _draw(trip: WatchedTrip, canvas: Canvas, roads: Roads | None) -> tuple[str, Viewport]:
    valid = trip.valid_points()
    phones = (unpacked(valid, phone, trip.zero_s) for phone in range(len(trip.riders) + 1))
    driver, *riders = tracks = [np.array(points).reshape(-1, 3) for points in phones]
    car = driver if len(driver) else riders[0]
    places = [Place(*car[0, 1:].tolist()), *(stop.place for stop in trip.stops)]
    legs = [canvas.project(planned_line(a, b, roads)) for a, b in pairwise(places)]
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
        if len(during):
            shapes.append(f'<path class="episode" d="{outline(canvas.project(during[:, 1:]))}"/>')
        place = alert.place or places[0]
        pins.append(pin(canvas.project([(place.lat, place.lng)])[0], "alert", str(number)))
    return "".join(shapes + pins), view_of(legs + lines)


def _describe(alert: Alert, zone: ZoneInfo) -> str:
    when = datetime.fromtimestamp(alert.time_s, zone)
    why = escape(" ".join(reason.sentence for reason in alert.reasons))
    return f"<li>{when:%d %b %H:%M}, {alert.kind.replace('_', ' ')}<small>{why}</small>"
