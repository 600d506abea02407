"""Simulates a backend that posts, searches, removes and reports events."""

import itertools
import random
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import grpc

from shunlu.errors import InvalidInput
from shunlu.geo import Datum
from shunlu.limits import MAX_BATCH
from shunlu.matching.items import Order, Trip
from shunlu.rpc.services.matching.formatting import Formatter
from shunlu.v1 import common_pb2, events_pb2
from shunlu.v1 import matching_pb2 as pb
from shunlu.v1.events_pb2_grpc import EventServiceStub
from shunlu.v1.matching_pb2_grpc import MatchingServiceStub

CALLS = ("MatchOrders", "MatchTrips", "UpsertOrders", "UpsertTrips", "RemoveOrders", "RecordEvents")
_PREFIX = "load-"
_DEADLINE_S, _BATCH_DEADLINE_S = 10, 120

Item = pb.Order | pb.Trip
Metadata = tuple[tuple[str, str], ...]


class TrafficGenerator:
    """Replays the given journeys, each time under a new id and at a new time."""

    def __init__(
        self,
        channels: Sequence[grpc.Channel],
        metadata: Metadata,
        journeys: tuple[Sequence[Order], Sequence[Trip]],
        datum: Datum,
        ahead_s: float,
    ) -> None:
        format = Formatter(datum, estimated=False)
        self._journeys: dict[str, Iterator[Item]] = {
            "Orders": itertools.cycle([format.order(order) for order in journeys[0]]),
            "Trips": itertools.cycle([format.trip(trip) for trip in journeys[1]]),
        }
        self._matching = itertools.cycle([MatchingServiceStub(each) for each in channels])
        self._events = itertools.cycle([EventServiceStub(each) for each in channels])
        self._metadata = metadata
        self._ahead_s = ahead_s
        self._random = random.Random(0)
        run = uuid.uuid4().hex[:8]
        self._ids = (f"{_PREFIX}{run}-{number}" for number in itertools.count())
        self._posted: dict[str, deque[str]] = {"Orders": deque(), "Trips": deque()}
        self._answer = pb.MatchOrdersResponse()
        self.rejected: Counter[str] = Counter()
        """This counts the rejected items of successful calls, by reason."""

    def check_book_is_ours(self) -> None:
        # Ids come in order, so any other lies before the first of ours or after the last.
        for kind, token in itertools.product(self._posted, ("", f"{_PREFIX}\U0010ffff")):
            request = getattr(pb, f"List{kind}Request")(page_size=1, page_token=token)
            page = getattr(self._start(f"List{kind}", request).result(), kind.lower())
            if any(not _id_of(item).startswith(_PREFIX) for item in page):
                raise InvalidInput(
                    "BOOK_IN_USE",
                    f"the server holds other {kind.lower()}, and their users would be shown "
                    "synthetic ones. Load a server of its own, or give --beside-others.",
                )

    def post(self, kind: str, count: int) -> None:
        for first in range(0, count, MAX_BATCH):
            request = self._postings(kind, min(count - first, MAX_BATCH))
            self._record_reply(self._start(f"Upsert{kind}", request, _BATCH_DEADLINE_S).result())

    def remove_all(self) -> None:
        for kind, ids in self._posted.items():
            while ids:
                request = self._removals(kind, MAX_BATCH)
                self._start(f"Remove{kind}", request, _BATCH_DEADLINE_S).result()

    def send(self, mix: Mapping[str, float]) -> tuple[str, "grpc.Future[Any]"]:
        (name,) = self._random.choices(list(mix), list(mix.values()))
        future = self._start(name, self._request(name))
        future.add_done_callback(
            lambda done: None if done.exception() else self._record_reply(done.result())
        )
        return name, future

    def _request(self, name: str) -> object:
        match name:
            case "MatchOrders":
                return pb.MatchOrdersRequest(trip=self._new("Trips"))
            case "MatchTrips":
                return pb.MatchTripsRequest(order=self._new("Orders"))
            case "UpsertOrders" | "UpsertTrips":
                return self._postings(name.removeprefix("Upsert"), 1)
            case "RemoveOrders":
                return self._removals("Orders", 1)
        answer, request = self._answer, events_pb2.RecordEventsRequest()
        for match in answer.matches:
            request.events.add(
                kind="KIND_SHOWN", request_id=answer.request_id, item_id=match.order_id
            ).time.GetCurrentTime()
        return request

    def _new(self, kind: str) -> Any:
        journey = next(self._journeys[kind])
        item: Any = type(journey)()
        item.CopyFrom(journey)
        if kind == "Orders":
            item.order_id, window = next(self._ids), item.pickup_window
        else:
            item.trip_id, window = next(self._ids), item.departure_window
        later_s = (
            round(time.time() + self._random.uniform(0, self._ahead_s)) - window.earliest.seconds
        )
        window.earliest.seconds += later_s
        if window.HasField("latest"):
            window.latest.seconds += later_s
        return item

    def _postings(self, kind: str, count: int) -> object:
        items = [self._new(kind) for _ in range(count)]
        self._posted[kind] += map(_id_of, items)
        return getattr(pb, f"Upsert{kind}Request")(**{kind.lower(): items})

    def _removals(self, kind: str, count: int) -> object:
        ids = self._posted[kind]
        removals = [common_pb2.Removal(id=ids.popleft()) for _ in range(min(count, len(ids)))]
        return getattr(pb, f"Remove{kind}Request")(removals=removals)

    def _start(self, name: str, request: object, deadline_s: float = _DEADLINE_S) -> Any:
        stub = next(self._events if name == "RecordEvents" else self._matching)
        return getattr(stub, name).future(request, timeout=deadline_s, metadata=self._metadata)

    def _record_reply(self, reply: Any) -> None:
        if isinstance(reply, pb.MatchOrdersResponse):
            self._answer = reply
        for result in getattr(reply, "results", ()):
            if result.outcome == result.OUTCOME_REJECTED:
                self.rejected[result.reason] += 1


def _id_of(item: Item) -> str:
    return item.order_id if isinstance(item, pb.Order) else item.trip_id
