"""Serves the feed of alert events as a gRPC stream."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge

from shunlu.limits import MAX_BATCH, check_at_most
from shunlu.rpc.runtime.dispatch import OpenStream
from shunlu.rpc.runtime.executors import Streams
from shunlu.rpc.services.safety.watch_messages import WatchMessages
from shunlu.safety.watch.watches import Watches
from shunlu.v1.safety_watch_pb2 import SubscribeAlertsRequest, SubscribeAlertsResponse

# The first cursor is a header, since readers take each message for an event or a miss.
CURSOR_HEADER = "shunlu-cursor"

Responses = AsyncIterator[SubscribeAlertsResponse]


class Subscriptions:
    def __init__(
        self,
        watches: Watches,
        streams: Streams,
        messages: WatchMessages,
        registry: CollectorRegistry,
    ) -> None:
        self._watches = watches
        self._feed = watches.feed
        self._streams = streams
        self._messages = messages
        self._misses = Counter(
            "shunlu_stream_misses", "Subscribers told `missed`.", registry=registry
        )
        self._open = Gauge(
            "shunlu_open_streams", "Subscriptions.", registry=registry, multiprocess_mode="livesum"
        )

    @contextmanager
    def open(self, request: SubscribeAlertsRequest) -> Iterator[OpenStream]:
        check_at_most(len(request.trip_ids), MAX_BATCH, "ids", "trip_ids")
        loop = asyncio.get_running_loop()
        with (
            self._streams.register() as woken,
            self._open.track_inprogress(),
            self._feed.listening(lambda: woken.is_set() or loop.call_soon_threadsafe(woken.set)),
        ):
            cursor = request.after_cursor or self._feed.cursor
            response = self._responses(cursor, {*request.trip_ids}, woken)
            yield OpenStream(((CURSOR_HEADER, str(cursor)),), response)

    async def _responses(self, cursor: int, trip_ids: set[str], woken: asyncio.Event) -> Responses:
        if cursor > self._feed.cursor:  # It may come from a process that is ahead of this one.
            await asyncio.to_thread(self._watches.catch_up, time.time())
        while True:
            after, events = self._feed.after(cursor)
            if after != cursor:
                self._misses.inc()
                yield SubscribeAlertsResponse(cursor=after, missed=True)
            cursor = after
            for at, (alert, is_withdrawn) in events:
                cursor = at
                if trip_ids and alert.trip_id not in trip_ids:
                    continue
                response = SubscribeAlertsResponse(cursor=cursor)
                (response.withdrawn if is_withdrawn else response.alert).CopyFrom(
                    self._messages.alert(alert)
                )
                yield response
            if not events:
                await self._streams.wait(woken)
