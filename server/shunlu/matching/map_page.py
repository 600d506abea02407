"""Draws a trip, and its matches' detours and walks, in one HTML file that needs no network."""

from collections.abc import Mapping
from datetime import datetime
from html import escape
from itertools import pairwise
from pathlib import Path

from shunlu._native import SnapTo
from shunlu.geo import Place
from shunlu.matching.cost_model import RoadCosts
from shunlu.matching.files import Matched
from shunlu.matching.items import ENDS, Order
from shunlu.matching.match_points import point_of
from shunlu.roads.drawing import Canvas, flag, outline, pin, template, view_of
from shunlu.roads.drives import Router
from shunlu_kernels.earth import Floats

MAX_DRAWN_MATCHES = 100
_TOLERANCE_M = 2


def write_map(
    path: Path, cost_model: RoadCosts, matched: Matched, orders: Mapping[str, Order]
) -> None:
    roads, trip = cost_model.roads, matched.trip
    canvas = Canvas(trip.origin.lat, trip.origin.lng)
    assert trip.window
    ends = [trip.origin, trip.destination] if trip.destination else [trip.origin]

    def legs(stops: list[Place], departure_s: float) -> list[Floats]:
        router = Router(cost_model.selector, cost_model.snap_radius_m, departure_s, departure_s)
        points = [cost_model.snap(place, "") for place in ends]
        points[1:1] = (cost_model.snap(place, "", SnapTo.MEETING_POINT) for place in stops)
        drive = router.drive([(point, "") for point in points])
        # With no destination, the last leg is one point.
        points = drive.points if trip.destination else [*drive.points, drive.points[-1]]
        return [canvas.project(drive.roads.line(leg, _TOLERANCE_M)) for leg in pairwise(points)]

    (solo,) = legs([], trip.window.earliest_s)
    drawn, rows, detours, pins, stops = [solo], [], [], [], []
    for rank, (id, match) in enumerate(
        zip(matched.order_ids[:MAX_DRAWN_MATCHES], matched.rows, strict=False), 1
    ):
        points = [point_of(match, end) for end in ENDS]
        walks_m = [match[f"{end}_walk_m"] for end in ENDS]
        doors = orders[id].pickup, orders[id].dropoff
        walks = [
            canvas.project(roads.walk_line(door, point))
            for door, point, walk_m in zip(doors, points, walks_m, strict=True)
            if walk_m
        ]
        before, ride, after = legs(points, match["departure_time_s"])
        drawn += [before, ride, after, *walks]
        detours.append(
            f'<g class="detour" data-rank="{rank}">'
            f'<path class="empty" d="{outline(before, after)}"/>'
            f'<path class="ride" d="{outline(ride)}"/>'
            f'<path class="walk" d="{outline(*walks)}"/></g>'
        )
        stops.append(
            f'<g class="detour" data-rank="{rank}">'
            + "".join(pin(walk[0], "door", "") for walk in walks)
            + f"{_stop(ride[0], points[0], 'P')}{_stop(ride[-1], points[1], 'D')}</g>"
        )
        pins.append(f'<g data-rank="{rank}">{pin(ride[0], "pickup", str(rank))}</g>')
        overlap = f"{match['overlap']:.0%}" if trip.destination else "–"
        rows.append(
            f'<tr data-rank="{rank}" tabindex="0"><td>{rank}<td class="id">{escape(id)}'
            f"<td>{_minutes(match['detour_s'])}<td>{overlap}<td>{match['ride_m'] / 1000:.1f} km"
            f"<td>{datetime.fromtimestamp(match['pickup_time_s'], roads.zone):%H:%M}"
            f"<td>{f'{sum(walks_m):.0f} m' if walks else '–'}"
        )

    leaves = datetime.fromtimestamp(trip.window.earliest_s, roads.zone)
    panel = template(__package__, "map_page.html").substitute(
        trip=escape(trip.id),
        leaves=f"{leaves:%a %d %b %Y, %H:%M %Z}",
        feasible=f"{matched.feasible_count:,}",
        listed=len(rows),
        ranker=escape(matched.ranker),
        source=escape(roads.description),
        rows="\n".join(rows),
    )
    flags = flag(solo[0], "A") + (flag(solo[-1], "B") if trip.destination else "")
    shapes = [f'<path class="solo" d="{outline(solo)}"/>', *detours, *reversed(pins), flags, *stops]
    canvas.write(path, f"Matches for trip {trip.id}", roads, [view_of(drawn)], shapes, panel)


def _stop(at: Floats, point: Place, label: str) -> str:
    """Draws a stop, with an arrow if the car must face one way."""
    if point.heading_deg is None:
        return pin(at, "stop", label)
    return (
        f'<g transform="translate({at[0]:.0f},{at[1]:.0f}) rotate({point.heading_deg:.0f})">'
        f'<g class="pin heading"><path d="M0,-20 -7,-9H7Z"/></g></g>{pin(at, "stop", label)}'
    )


def _minutes(duration_s: float) -> str:
    minutes, seconds = divmod(round(duration_s), 60)
    return f"+{minutes}:{seconds:02}"
