from math import inf

from prometheus_client import Counter

from shunlu.app import App
from shunlu.limits import MAX_BATCH, check_at_most, check_id
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.batches import applied, parse_batch, stale, write_batch, write_results
from shunlu.rpc.services.travel.messages import parse_action, parse_query, state_message
from shunlu.travel.model import Channel
from shunlu.travel.recommender import Treatment
from shunlu.v1 import travel_pb2 as pb
from shunlu.v1.common_pb2 import WriteResult

_CHANNELS_BY_MASK = [
    [pb.RecommendResponse.Channel.Value(f"CHANNEL_{channel.name}") for channel in Channel(mask)]
    for mask in range(2 ** len(Channel))
]
_NOTES = {
    Treatment.REPEATED: "it is a duplicate, or newer actions have displaced it.",
    Treatment.UNKNOWN_ITEM: "item_id: is not in the catalogue. The action is kept.",
    Treatment.PURCHASE_WITHOUT_CLICK: "no click on the item came before it. The action is kept.",
}


class TravelService:
    def __init__(self, app: App, metrics: Metrics) -> None:
        self._recommender, self._datum = app.recommender, app.settings.datum
        self._travellers = app.recommender.travellers
        self._treated = Counter(
            "shunlu_travel_actions",
            "Actions, by treatment.",
            ["treatment"],
            registry=metrics.registry,
        )

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {
            "RecordActions": Method(self.record_actions, executors.writes),
            "GetUserState": Method(self.get_user_state, executors.answers),
            "DeleteUser": Method(self.delete_user, executors.writes),
            "Recommend": Method(self.recommend, executors.answers),
            "SetAvailability": Method(self.set_availability, executors.writes),
            "GetItemStates": Method(self.get_item_states, executors.lookups),
        }

    def record_actions(
        self, request: pb.RecordActionsRequest, call: Call
    ) -> pb.RecordActionsResponse:
        results = write_batch(
            call,
            request.actions,
            "actions",
            parse=lambda sent: parse_action(sent, self._datum, call.now_s),
            apply=self._recommender.record,
            id_of=lambda sent: sent.user_id,
            result_of=self._action_result,
        )
        return pb.RecordActionsResponse(results=results)

    def _action_result(self, id: str, treatment: Treatment) -> WriteResult:
        self._treated.labels(treatment).inc()
        if treatment is Treatment.KEPT:
            return applied(id)
        result = stale if treatment is Treatment.REPEATED else applied
        return result(id, treatment.name, _NOTES[treatment])

    def get_user_state(
        self, request: pb.GetUserStateRequest, call: Call
    ) -> pb.GetUserStateResponse:
        check_id(request.user_id, "user_id")
        state = self._recommender.state(request.user_id, call.now_s)
        return state_message(state, *self._recommender.catalogue_and_calendar(), self._datum)

    def delete_user(self, request: pb.DeleteUserRequest, call: Call) -> pb.DeleteUserResponse:
        check_id(request.user_id, "user_id")
        deleted = self._travellers.delete(request.user_id, call.now_s)
        return pb.DeleteUserResponse(deleted_actions=deleted)

    def recommend(self, request: pb.RecommendRequest, call: Call) -> pb.RecommendResponse:
        query = parse_query(request, self._datum, call.now_s)
        items, model, arms, fallback = self._recommender.recommend(
            request.user_id, query, call.now_s
        )
        if fallback:
            call.fallbacks.append(fallback)
        funnel = model.parameters.funnel
        reply = pb.RecommendResponse(
            model=model.name, chance_of=funnel[-1] if funnel else "", arms=arms, fallback=fallback
        )
        for item_id, score, channels in items:
            reply.items.add(item_id=item_id, score=score, channels=_CHANNELS_BY_MASK[channels])
        return reply

    def set_availability(
        self, request: pb.SetAvailabilityRequest, call: Call
    ) -> pb.SetAvailabilityResponse:
        checked = parse_batch(request.changes, "changes", lambda x: check_id(x.item_id, "item_id"))
        pairs = list(zip(request.changes, checked, strict=True))
        valid = {change.item_id: change.available for change, bad in pairs if not bad}
        failed = self._travellers.set_available(valid, call.now_s)
        errors = (bad or failed.get(change.item_id) for change, bad in pairs)
        ids = (change.item_id for change in request.changes)
        results = write_results(call, ids, errors, lambda id, _: applied(id))
        return pb.SetAvailabilityResponse(results=results)

    def get_item_states(
        self, request: pb.GetItemStatesRequest, call: Call
    ) -> pb.GetItemStatesResponse:
        check_at_most(len(request.item_ids), MAX_BATCH, "items", "item_ids")
        reply, (catalogue, _) = (
            pb.GetItemStatesResponse(),
            self._recommender.catalogue_and_calendar(),
        )
        for item_id in request.item_ids:
            item, counts = catalogue.find(item_id), self._travellers.popularity.of(item_id)
            listed_available = item is not None and item.available
            available = listed_available if counts.available is None else counts.available
            is_over = item is not None and (item.until_s or inf) < call.now_s
            reply.items.add(
                item_id=item_id,
                in_catalogue=item is not None,
                available=available and not is_over,
                popularity=counts.counts_at(call.now_s)[1],
                trend=counts.trend_at(call.now_s),
            )
        return reply
