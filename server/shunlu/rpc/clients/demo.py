"""Makes the demo's calls: matching, and with `--all` one call to each other service."""

from collections.abc import Iterable, Iterator, Sequence
from time import perf_counter

import grpc
from google.protobuf.timestamp_pb2 import Timestamp
from msgspec.structs import replace

from shunlu.geo import Datum
from shunlu.limits import MAX_BATCH
from shunlu.matching.items import Order, Trip
from shunlu.rpc.services.converters import stamp
from shunlu.rpc.services.matching.formatting import Formatter
from shunlu.units import HOUR_S
from shunlu.v1 import (
    coupons_pb2,
    eta_pb2,
    roads_pb2,
    safety_risk_pb2,
    safety_watch_pb2,
    subsidies_pb2,
    travel_pb2,
)
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.common_pb2 import Place
from shunlu.v1.eta_pb2_grpc import EtaServiceStub
from shunlu.v1.incentives_pb2_grpc import IncentiveServiceStub
from shunlu.v1.matching_pb2_grpc import MatchingServiceStub
from shunlu.v1.roads_pb2_grpc import RoadsServiceStub
from shunlu.v1.safety_pb2_grpc import SafetyServiceStub
from shunlu.v1.travel_pb2_grpc import TravelServiceStub

# Both lie on one avenue of the simulated city.
_WEST, _EAST = Place(lat=30.2689, lng=120.1328), Place(lat=30.2701, lng=120.1557)


def push_and_match(
    address: str, orders: Sequence[Order], trips: Sequence[Trip]
) -> tuple[list[pb.MatchOrdersResponse], list[float]]:
    """Returns each trip's answer, and the seconds that it took."""
    format = Formatter(Datum.WGS84, estimated=False)
    answers, latencies_s = [], []
    with grpc.insecure_channel(address) as channel:
        stub = MatchingServiceStub(channel)
        for first in range(0, len(orders), MAX_BATCH):
            batch = map(format.order, orders[first : first + MAX_BATCH])
            stub.UpsertOrders(pb.UpsertOrdersRequest(orders=batch))
        for trip in trips:
            request = pb.MatchOrdersRequest(trip=format.trip(trip))
            started_s = perf_counter()
            answers.append(stub.MatchOrders(request))
            latencies_s.append(perf_counter() - started_s)
    return answers, latencies_s


def fits_only_by_walking(
    address: str, orders: Sequence[Order], answered: Iterable[tuple[Trip, pb.MatchOrdersResponse]]
) -> tuple[pb.Match, pb.Obstacle] | None:
    """Returns the first match that does not fit from door to door, and why it does not."""
    format, by_id = Formatter(Datum.WGS84, estimated=False), {order.id: order for order in orders}
    with grpc.insecure_channel(address) as channel:
        stub = MatchingServiceStub(channel)
        for trip, answer in answered:
            for match in answer.matches:
                at_door = format.order(replace(by_id[match.order_id], max_walk_m=0))
                checked = stub.CheckPair(pb.CheckPairRequest(trip=format.trip(trip), order=at_door))
                if not checked.feasible:
                    return match, checked.obstacles[0]
    return None


def call_each_service(address: str, now_s: float) -> Iterator[str]:
    with grpc.insecure_channel(address) as channel:
        route = RoadsServiceStub(channel).Route(roads_pb2.RouteRequest(places=[_WEST, _EAST]))
        yield f"Route: {route.distance_m:,.0f} m in {route.duration_s:,.0f} s."
        yield from _incentives(IncentiveServiceStub(channel), now_s)
        yield from _risk_and_dispute(SafetyServiceStub(channel), now_s)
        yield from _watch(SafetyServiceStub(channel), now_s)
        yield _delivery(EtaServiceStub(channel))
        yield _travel(TravelServiceStub(channel))


def _incentives(stub: IncentiveServiceStub, now_s: float) -> Iterator[str]:
    users = [f"{number:07}" for number in range(100)]
    reply = stub.GetCoupons(coupons_pb2.GetCouponsRequest(user_ids=users))
    given = sum(bool(each.coupon) for each in reply.coupons)
    yield f"GetCoupons, by {reply.dictionary}: {given} of {len(users)} users get a coupon."
    asked = (
        subsidies_pb2.GetSubsidyRequest(origin=_WEST, destination=_EAST, time=stamp(now_s + s))
        for s in range(HOUR_S, 25 * HOUR_S, HOUR_S)
    )
    quotes = list(map(stub.GetSubsidy, asked))
    amounts = [quote.amount for quote in quotes]
    yield (
        f"GetSubsidy, by {quotes[-1].dictionary}: {min(amounts):g} to {max(amounts):g} off this "
        "ride over the next 24 hours."
    )


def _risk_and_dispute(stub: SafetyServiceStub, now_s: float) -> Iterator[str]:
    request = safety_risk_pb2.AssessRiskRequest(pickup=_WEST, dropoff=_EAST)
    request.conversation.chat.messages.add(
        sender="PARTY_DRIVER", time=stamp(now_s), text="Cancel, and pay me cash."
    )
    risk = stub.AssessRisk(request).off_platform_deal
    yield f"AssessRisk, by {risk.source}: a {risk.chance:.0%} probability of an off-platform deal."
    dispute = safety_risk_pb2.JudgeDisputeRequest(
        cancelled_by=safety_risk_pb2.PARTY_DRIVER,
        pickup=_WEST,
        pickup_time=stamp(now_s - 420),
        end_time=stamp(now_s),
    )
    for ago_s in range(480, -1, -30):
        dispute.driver_positions.add(place=_WEST, time=stamp(now_s - ago_s))
    judged = stub.JudgeDispute(dispute)
    verdict = judged.Verdict.Name(judged.verdict)
    yield f"JudgeDispute, by {judged.source}: {verdict}. {judged.reasons[0].sentence}"


def _watch(stub: SafetyServiceStub, now_s: float) -> Iterator[str]:
    start = int(now_s) - 600
    watch = safety_watch_pb2.StartWatchRequest(trip_id="t-1", start_time=Timestamp(seconds=start))
    watch.stops.add(place=_EAST)
    stub.StartWatch(watch)
    points = safety_watch_pb2.ReportPointsRequest(trip_id="t-1")
    for after_s in range(0, 600, 5):
        # The car drives half of the way in two minutes, and then stands.
        share = min(after_s, 120) / 240
        points.driver_points.add(
            time=Timestamp(seconds=start + after_s),
            lat=_WEST.lat + share * (_EAST.lat - _WEST.lat),
            lng=_WEST.lng + share * (_EAST.lng - _WEST.lng),
        )
    for alert in stub.ReportPoints(points).new_alerts:
        yield f"ReportPoints: {alert.reasons[0].sentence}"


def _delivery(stub: EtaServiceStub) -> str:
    order = eta_pb2.Delivery(order_id="o-1", merchant_id="m1", goods_type="meal", distance_m=1800)
    reply = stub.PredictDeliveries(eta_pb2.PredictDeliveriesRequest(orders=[order]))
    (times,) = reply.estimates
    return (
        f"PredictDeliveries, by {reply.model}: {times.total_s / 60:.0f} minutes, and "
        f"{times.total_p90_s / 60:.0f} at the 90th percentile."
    )


def _travel(stub: TravelServiceStub) -> str:
    click = travel_pb2.RecordActionsRequest()
    click.actions.add(user_id="u-1", kind="KIND_CLICK", item_id="item-4")
    stub.RecordActions(click)
    reply = stub.Recommend(travel_pb2.RecommendRequest(user_id="u-1", limit=3))
    return f"Recommend, by {reply.model}: {', '.join(item.item_id for item in reply.items)}."
