from shunlu.app import App
from shunlu.errors import InvalidInput
from shunlu.events.event import Event, Kind
from shunlu.limits import check_id
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.services.batches import applied, write_batch
from shunlu.rpc.services.converters import seconds
from shunlu.v1 import events_pb2 as pb
from shunlu.v1.common_pb2 import WriteResult

_KINDS = {
    pb.Event.KIND_SHOWN: Kind.SHOWN,
    pb.Event.KIND_CLICKED: Kind.CLICKED,
    pb.Event.KIND_ACCEPTED: Kind.ACCEPTED,
    pb.Event.KIND_COMPLETED: Kind.COMPLETED,
    pb.Event.KIND_CANCELLED: Kind.CANCELLED,
}
_MAX_POSITION = 10_000


class EventService:
    def __init__(self, app: App) -> None:
        self._recorder = app.recorder

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {"RecordEvents": Method(self.record_events, executors.writes)}

    def record_events(self, request: pb.RecordEventsRequest, call: Call) -> pb.RecordEventsResponse:
        results = write_batch(
            call,
            request.events,
            "events",
            parse=_event,
            apply=self._recorder.record,
            id_of=lambda sent: sent.item_id,
            result_of=self._result,
        )
        return pb.RecordEventsResponse(results=results)

    def _result(self, id: str, event: Event) -> WriteResult:
        # Where the store is shared, another process may have cached the response.
        if event.topic or self._recorder.journal.is_shared or event.kind is not Kind.SHOWN:
            return applied(id)
        message = (
            "request_id: is not in memory, so this is logged but updates no real-time feature."
        )
        return applied(id, "UNKNOWN_REQUEST", message)


def _event(event: pb.Event) -> Event:
    if event.kind not in _KINDS:
        raise InvalidInput("BAD_VALUE", "is unset, or unknown.", "kind")
    check_id(event.request_id, "request_id")
    check_id(event.item_id, "item_id")
    if event.position > _MAX_POSITION:
        raise InvalidInput("BAD_VALUE", f"is above {_MAX_POSITION:,}.", "position")
    if not event.HasField("time"):
        raise InvalidInput("BAD_TIME", "is unset.", "time")
    time_s = seconds(event.time, "time")
    kind = _KINDS[event.kind]
    return Event(kind, time_s, event.item_id, request_id=event.request_id, position=event.position)
