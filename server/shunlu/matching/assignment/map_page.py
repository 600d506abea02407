"""Draws an assignment: who is served, and each trip's route, in one HTML file."""

from collections.abc import Sequence
from datetime import datetime
from html import escape
from pathlib import Path

from shunlu.matching.assignment.recheck import Assigned
from shunlu.matching.items import Order
from shunlu.matching.plans import TripPlan
from shunlu.roads.drawing import Canvas, dots, flag, outline, pin, template, view_of
from shunlu.roads.network import Roads

MAX_DRAWN_TRIPS = 500


def write_map(
    path: Path,
    roads: Roads,
    assigned: Sequence[Assigned],
    orders: Sequence[Order],
    summary: Sequence[str],
) -> None:
    canvas = Canvas(orders[0].pickup.lat, orders[0].pickup.lng)
    served_ids = {id for each in assigned for id in each.order_ids}
    pickups = canvas.project([(order.pickup.lat, order.pickup.lng) for order in orders])
    is_served = [order.id in served_ids for order in orders]
    is_unserved = [not each for each in is_served]

    planned = [(each, plan) for each in assigned if (plan := each.plan)]
    fullest = sorted(planned, key=lambda pair: -len(pair[0].riders))[:MAX_DRAWN_TRIPS]
    routes, rows, drawn = [], [], [pickups]
    for number, (each, plan) in enumerate(fullest):
        drawn.append(canvas.project(plan.line))
        routes.append(f'<g class="trip" data-trip="{number}">{_route(canvas, roads, plan)}</g>')
        rows.append(
            f'<tr data-trip="{number}" tabindex="0"><td class="id">{escape(each.trip_id)}'
            f"<td>{len(each.riders)}<td>+{each.added_s / 60:.1f}"
            f"<td>{sum(leg.distance_m for leg in plan.legs) / 1000:.1f}"
            f"<td>{datetime.fromtimestamp(plan.departure_s, roads.zone):%H:%M}"
        )
    panel = template(__package__, "map_page.html").substitute(
        summary=escape(" ".join(summary)),
        listed=f"{len(fullest):,} of the {len(planned):,}"
        if planned[MAX_DRAWN_TRIPS:]
        else "all the",
        source=escape(roads.description),
        rows="\n".join(rows),
    )
    shapes = [
        f'<path class="unserved" d="{dots(pickups[is_unserved])}"/>',
        f'<path class="served" d="{dots(pickups[is_served])}"/>',
        *routes,
    ]
    canvas.write(path, "Assignment", roads, [view_of(drawn)], shapes, panel)


def _route(canvas: Canvas, roads: Roads, plan: TripPlan) -> str:
    """Numbers the riders by their pickups. A leg is the wider, the more of them are on board."""
    trip, lines = plan.trip, [canvas.project(line) for line in plan.lines]
    parts = [
        f'<path class="leg{min(len(leg.order_ids), 3)}" d="{outline(line)}"/>'
        for leg, line in zip(plan.legs, lines, strict=True)
    ]
    numbers = {id: i for i, id in enumerate(dict.fromkeys(s.order_id for s in trip.stops), 1)}
    for stop in trip.stops:
        rider = trip.rider(stop.order_id)
        if stop.walk_m and stop.place and rider:
            walk = canvas.project(roads.walk_line(rider.door(stop.is_pickup), stop.place))
            parts.append(f'<path class="walk" d="{outline(walk)}"/>{pin(walk[0], "door", "")}')
    parts += [
        pin(line[-1], "in" if stop.is_pickup else "out", str(numbers[stop.order_id]))
        for stop, line in zip(trip.stops, lines, strict=False)
    ]
    parts += [flag(lines[0][0], "A"), flag(lines[-1][-1], "B") if trip.destination else ""]
    return "".join(parts)
