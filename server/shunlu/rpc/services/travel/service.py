from math import inf

from prometheus_client import Counter

from shunlu.app import App
from shunlu.errors import InvalidInput, ShunluError, attempt
from shunlu.limits import MAX_BATCH, check_at_most, check_id
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.matching.formatting import rejected
from shunlu.rpc.services.travel.messages import parse_action, parse_query, state_message
from shunlu.travel.model import Channel
from shunlu.travel.recommender import Treatment
from shunlu.v1 import travel_pb2 as pb
from shunlu.v1.common_pb2 import WriteResult

_CHANNELS = {
    Channel.REPEATS: pb.RecommendResponse.CHANNEL_REPEATS,
    Channel.TOWERS: pb.RecommendResponse.CHANNEL_TOWERS,
    Channel.NEARBY: pb.RecommendResponse.CHANNEL_NEARBY,
}
_BY_BITS = [[sent for ours, sent in _CHANNELS.items() if bits & ours] for bits in range(8)]
_NOTES = {
    Treatment.REPEATED: "it is kept already, or newer actions have taken its place.",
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
        check_at_most(len(request.actions), MAX_BATCH, "items", "actions")
        parsed = [attempt(parse_action, sent, self._datum, call.now_s) for sent in request.actions]
        sound = [entry for entry in parsed if not isinstance(entry, InvalidInput)]
        treatments = iter(self._recommender.record(sound, call.now_s))
        reply = pb.RecordActionsResponse()
        for sent, entry in zip(request.actions, parsed, strict=True):
            treatment = entry if isinstance(entry, InvalidInput) else next(treatments)
            if isinstance(treatment, ShunluError):
                call.rejections.append(treatment.reason)
                reply.results.append(rejected(sent.user_id, treatment))
                continue
            self._treated.labels(treatment).inc()
            result = reply.results.add(id=sent.user_id, outcome=WriteResult.OUTCOME_APPLIED)
            if treatment is not Treatment.KEPT:
                result.reason, result.message = treatment.name, _NOTES[treatment]
            if treatment is Treatment.REPEATED:
                result.outcome = WriteResult.OUTCOME_STALE
        return reply

    def get_user_state(
        self, request: pb.GetUserStateRequest, call: Call
    ) -> pb.GetUserStateResponse:
        check_id(request.user_id, "user_id")
        state = self._recommender.state(request.user_id, call.now_s)
        return state_message(state, *self._recommender.world(), self._datum)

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
            reply.items.add(item_id=item_id, score=score, channels=_BY_BITS[channels])
        return reply

    def set_availability(
        self, request: pb.SetAvailabilityRequest, call: Call
    ) -> pb.SetAvailabilityResponse:
        check_at_most(len(request.changes), MAX_BATCH, "items", "changes")
        checked = [(each, attempt(check_id, each.item_id, "item_id")) for each in request.changes]
        sound = {change.item_id: change.available for change, bad in checked if not bad}
        failed = self._travellers.set_available(sound, call.now_s)
        reply = pb.SetAvailabilityResponse()
        for change, bad in checked:
            if error := bad or failed.get(change.item_id):
                call.rejections.append(error.reason)
                reply.results.append(rejected(change.item_id, error))
            else:
                reply.results.add(id=change.item_id, outcome=WriteResult.OUTCOME_APPLIED)
        return reply

    def get_item_states(
        self, request: pb.GetItemStatesRequest, call: Call
    ) -> pb.GetItemStatesResponse:
        check_at_most(len(request.item_ids), MAX_BATCH, "items", "item_ids")
        reply, (catalogue, _) = pb.GetItemStatesResponse(), self._recommender.world()
        for item_id in request.item_ids:
            item, standing = catalogue.find(item_id), self._travellers.popularity.of(item_id)
            is_listed_open = item is not None and item.available
            is_open = is_listed_open if standing.available is None else standing.available
            is_over = item is not None and (item.until_s or inf) < call.now_s
            reply.items.add(
                item_id=item_id,
                in_catalogue=item is not None,
                available=is_open and not is_over,
                popularity=standing.counts_at(call.now_s)[1],
                trend=standing.trend_at(call.now_s),
            )
        return reply
