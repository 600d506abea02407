"""The timed calls of the safety, incentive, ETA and travel services."""

import time
from collections.abc import Sequence

import h3.api.basic_int as h3

from benchmarks.eta import eta_speed
from benchmarks.incentives.subsidy_scale import CELLS
from benchmarks.interfaces.calls_timer import LARGE_CALLS, SMALL_CALLS, Timer
from benchmarks.safety.watch import points
from shunlu.eta.training.examples import EtaSource
from shunlu.rpc.services.converters import stamp
from shunlu.simulator.trace_driving import Path as Drive
from shunlu.v1 import coupons_pb2, eta_pb2, subsidies_pb2, travel_pb2
from shunlu.v1 import safety_risk_pb2 as risk_pb
from shunlu.v1 import safety_watch_pb2 as watch_pb
from shunlu.v1.eta_pb2_grpc import EtaServiceStub

BATCH = 1000
# This is the size of the demo's catalogue.
ITEMS = 240
_CHAT = "I am at the north gate.", "Where are you?", "Cancel, and pay me cash.", "我马上到"


def time_watches(timer: Timer, drives: Sequence[Drive]) -> None:
    """Takes real taxi trips from StartWatch to GetTrace."""
    for stops, count, calls in ((1, 10, SMALL_CALLS), (16, 600, 3 * LARGE_CALLS)):
        _time_watches(timer, {f"{stops}-{n}": drives[n] for n in range(calls)}, stops, count)


def time_reports(timer: Timer, drives: Sequence[Drive]) -> None:
    """Times 10 points that follow a trip's first 10 minutes, and then those minutes at once."""
    by_id = {f"reported-{n}": drive for n, drive in enumerate(drives[:SMALL_CALLS])}
    for id, drive in by_id.items():
        timer.call(_start(id, drive, 1))
        timer.call(_report(id, points(drive, 0, 120, 5)))
    timer.time("10 points", (_report(id, points(d, 600, 10, 5)) for id, d in by_id.items()))
    by_id = {f"late-{n}": drive for n, drive in enumerate(drives[: 3 * LARGE_CALLS])}
    for id, drive in by_id.items():
        timer.call(_start(id, drive, 1))
    timer.time("600 points", (_report(id, points(d, 0, 600, 1)) for id, d in by_id.items()))


def time_risk(timer: Timer, drives: Sequence[Drive]) -> None:
    for messages, positions, calls in ((1, 10, SMALL_CALLS), (200, 900, LARGE_CALLS)):
        disputes = [_dispute(drive, messages, positions) for drive in drives[:calls]]
        chat = "1 message" if messages == 1 else f"{messages} messages"
        risks = (
            risk_pb.AssessRiskRequest(
                pickup=each.pickup, dropoff=each.dropoff, conversation=each.conversation
            )
            for each in disputes
        )
        timer.time(chat, risks, lambda reply: reply.off_platform_deal.source != "rules")
        timer.time(f"{chat}, {positions} positions", disputes, lambda reply: reply.chances)
    label = {"outcome": "deviation", "source": "SOURCE_TICKET"}
    timer.time_sizes(
        "label",
        BATCH,
        lambda ns: risk_pb.RecordLabelsRequest(labels=[label | {"trip_id": f"{n}"} for n in ns]),
    )


def time_incentives(timer: Timer) -> None:
    for noun in ("new user", "granted user"):
        timer.time_sizes(
            noun,
            BATCH,
            lambda ns: coupons_pb2.GetCouponsRequest(user_ids=map(str, ns)),
            lambda reply: all(each.coupon for each in reply.coupons),
        )
    places = [_place(*h3.cell_to_latlng(cell)) for cell in CELLS.tolist()]
    quotes = (
        subsidies_pb2.GetSubsidyRequest(origin=places[n], destination=places[-n])
        for n in range(SMALL_CALLS)
    )
    timer.time("1 ride", quotes)
    quote = {"quote_time": stamp(time.time()), "amount": 1}
    timer.time_sizes(
        "order",
        BATCH,
        lambda ns: subsidies_pb2.RecordRedemptionsRequest(
            redemptions=[quote | {"order_id": f"{n}"} for n in ns]
        ),
    )
    timer.time_sizes(
        "coupon",
        BATCH,
        lambda ns: subsidies_pb2.RecordRedemptionsRequest(
            redemptions=[{"order_id": f"{n}", "user_id": f"{n}", "amount": 1} for n in ns]
        ),
    )
    requests = [subsidies_pb2.GetSpendRequest()] * SMALL_CALLS
    timer.time("the campaign", requests, lambda reply: reply.spent)


def time_predictions(timer: Timer, source: EtaSource) -> None:
    orders = [eta_speed.message(each.order) for each in source.deliveries[-1000:]]
    # Not through the timer, which would take a courier's repeated duty event for a failure.
    EtaServiceStub(timer.channel).RecordDeliveryEvents(eta_speed.last_hours(source))
    for size in (1, 100):
        requests = (
            eta_pb2.PredictDeliveriesRequest(orders=orders[at : at + size])
            for at in range(0, 900, 9)
        )
        timer.time(
            "1 order" if size == 1 else f"{size} orders",
            requests,
            lambda reply: all("NO_REAL_TIME" not in each.fallbacks for each in reply.estimates),
        )


def time_delivery_events(timer: Timer) -> None:
    def placed(number: int) -> eta_pb2.DeliveryEvent:
        return eta_pb2.DeliveryEvent(
            kind="KIND_PLACED",
            order_id=f"placed-{number}",
            merchant_id=f"m{number % 100}",
            place=_place(30.25 + number % 100 / 2000, 120.15),
        )

    timer.time_sizes(
        "event", BATCH, lambda ns: eta_pb2.RecordDeliveryEventsRequest(events=map(placed, ns))
    )


def time_travel(timer: Timer) -> None:
    """The first users have one action each, and the later ones have 200."""
    now_s, history = time.time(), 200

    def user(number: int) -> str:
        return f"new-{number}" if number < SMALL_CALLS else f"{(number - SMALL_CALLS) // history}"

    def item(number: int) -> str:
        return f"item-{number % ITEMS}"

    def action(number: int) -> travel_pb2.TravelAction:
        # Every tenth action buys the item that the one before it clicked.
        nth = max(number - SMALL_CALLS, 0) % history
        return travel_pb2.TravelAction(
            user_id=user(number),
            kind="KIND_BUY" if nth % 10 == 9 else "KIND_CLICK",
            time=stamp(now_s - 3600 * (history - nth)),
            item_id=item(7 * (number // 2)),
        )

    timer.time_sizes(
        "action", BATCH, lambda ns: travel_pb2.RecordActionsRequest(actions=map(action, ns))
    )
    new = [user(n) for n in range(SMALL_CALLS)]
    regular = [user(n) for n in range(SMALL_CALLS, SMALL_CALLS + LARGE_CALLS * BATCH, history)]
    for input, users, limit in (("1 action", new, 10), (f"{history} actions", regular, 100)):
        states = (travel_pb2.GetUserStateRequest(user_id=id) for id in users)
        timer.time(input, states, lambda reply: reply.kept_actions)
        lists = (travel_pb2.RecommendRequest(user_id=id, limit=limit) for id in users)
        timer.time(f"{input}, {limit} items", lists, lambda reply: reply.items)
        deletions = (travel_pb2.DeleteUserRequest(user_id=id) for id in users)
        timer.time(input, deletions, lambda reply: reply.deleted_actions)
    timer.time_sizes(
        "item",
        ITEMS,
        lambda ns: travel_pb2.GetItemStatesRequest(item_ids=map(item, ns)),
        lambda reply: reply.items[0].in_catalogue,
    )
    timer.time_sizes(
        "item",
        ITEMS,
        lambda ns: travel_pb2.SetAvailabilityRequest(
            changes=[{"item_id": item(n), "available": n // ITEMS % 2 == 1} for n in ns]
        ),
    )


def _time_watches(timer: Timer, by_id: dict[str, Drive], stops: int, count: int) -> None:
    planned = "1 stop" if stops == 1 else f"{stops} stops"
    timer.time(planned, (_start(id, drive, stops) for id, drive in by_id.items()))
    for id, drive in by_id.items():
        timer.call(_report(id, points(drive, 0, count, 1)))
    updates = (
        watch_pb.UpdateStopsRequest(
            trip_id=id, stops=_stops(drive, stops, drive.end_s - 60), time=stamp(drive.start_s + 5)
        )
        for id, drive in by_id.items()
    )
    timer.time(f"{planned}, {count} points", updates)
    timer.time(f"{count} points", (watch_pb.EndWatchRequest(trip_id=id) for id in by_id))
    traces = (watch_pb.GetTraceRequest(trip_id=id) for id in by_id)
    timer.time(f"{count} points", traces, lambda reply: reply.driver_points)


def _place(lat: float, lng: float) -> dict[str, float]:
    return {"lat": lat, "lng": lng}


def _stops(drive: Drive, count: int, last_s: float) -> list[watch_pb.PlannedStop]:
    times_s = (drive.start_s + (last_s - drive.start_s) * (n + 1) / count for n in range(count))
    return [watch_pb.PlannedStop(place=_place(*drive.place(time_s))) for time_s in times_s]


def _start(id: str, drive: Drive, stops: int) -> watch_pb.StartWatchRequest:
    return watch_pb.StartWatchRequest(
        trip_id=id, stops=_stops(drive, stops, drive.end_s), start_time=stamp(drive.start_s)
    )


def _report(id: str, driver_points: list[watch_pb.GpsPoint]) -> watch_pb.ReportPointsRequest:
    return watch_pb.ReportPointsRequest(trip_id=id, driver_points=driver_points)


def _dispute(drive: Drive, messages: int, positions: int) -> risk_pb.JudgeDisputeRequest:
    dispute = risk_pb.JudgeDisputeRequest(
        cancelled_by="PARTY_DRIVER",
        pickup=_place(*drive.place(drive.start_s + positions)),
        dropoff=_place(*drive.place(drive.end_s)),
        pickup_time=stamp(drive.start_s + positions),
        end_time=stamp(drive.start_s + positions),
    )
    for point in points(drive, 0, positions, 1):
        dispute.driver_positions.add(place=_place(point.lat, point.lng), time=point.time)
    for n in range(messages):
        dispute.conversation.chat.messages.add(
            sender="PARTY_RIDER" if n % 2 else "PARTY_DRIVER",
            time=stamp(drive.start_s + n),
            text=f"{_CHAT[n % len(_CHAT)]} {n}",
        )
    return dispute
