"""Serves MatchOrders and MatchTrips. Calls that wait together, and batch calls, are one batch."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

from msgspec import Struct

from shunlu._native import DeadlineExceeded, encode_result
from shunlu.app import App
from shunlu.errors import Exhausted, InvalidInput, ShunluError
from shunlu.limits import check_at_most, check_id
from shunlu.matching import lookups
from shunlu.matching.batches import Failure, SearchPool, for_each, with_inputs
from shunlu.matching.days import AnyItem
from shunlu.matching.events import new_request_id
from shunlu.matching.items import Order, Trip
from shunlu.matching.matcher import Found, Matcher, SearchRequest
from shunlu.matching.ranking.features import REQUEST
from shunlu.matching.ranking.rankers import Rankers
from shunlu.matching.ranking.result import RULE_RANKED, Ranking
from shunlu.models.explanations import NO_EXPLANATION
from shunlu.models.monitor import NO_FAULTS
from shunlu.rpc.runtime.dispatch import MAX_MESSAGE_CHARS, BatchedMethod, Call, Method, Methods
from shunlu.rpc.runtime.executors import Executors, leave_event_loop
from shunlu.rpc.services.matching.formatting import Formatter
from shunlu.rpc.services.matching.match_details import MatchDetails
from shunlu.rpc.services.matching.parsing import Parser
from shunlu.rpc.services.matching.search_options import SearchMessage, parse_limit, parse_options
from shunlu.rpc.services.matching.trip_status import plan_obstacles
from shunlu.rpc.services.matching.walk_fallback import walk_fallback
from shunlu.stopwatch import Stopwatch
from shunlu.v1 import matching_pb2 as pb

MAX_SEARCHES = 1000
# Clients accept 4 MiB by default. The rest is for the results that say REPLY_FULL.
_MAX_RESULTS_BYTES = (4 << 20) - 100 * MAX_SEARCHES

Reply = TypeVar("Reply", pb.MatchOrdersResponse, pb.MatchTripsResponse)
_Asked = tuple[SearchMessage, Call]


class _Answer(Struct):
    reply: bytes
    ranking: Ranking
    request_id: str


class Searches:
    def __init__(self, app: App, parser: Parser, formatter: Formatter) -> None:
        self._book = app.book
        self._responses = app.recorder.responses
        self._parse = parser
        self._format = formatter
        self._details = MatchDetails(app.book, formatter)

    def methods(self, executors: Executors) -> Methods:
        unary = BatchedMethod(self.answer_calls, executors.searches)
        pool = SearchPool(executors.search_threads)
        batch = Method(partial(self.answer_batch, pool), executors.batches)
        return {
            "MatchOrders": unary,
            "MatchTrips": unary,
            "BatchMatchOrders": batch,
            "BatchMatchTrips": batch,
        }

    def answer_calls(self, calls: Sequence[_Asked], stopwatch: Stopwatch) -> list[bytes | Failure]:
        replies: list[bytes | Failure] = []
        for (_, call), answer in zip(calls, self._answers(calls, stopwatch), strict=True):
            if isinstance(answer, _Answer):
                call.after_reply = partial(self._log, answer)
            replies.append(answer.reply if isinstance(answer, _Answer) else answer)
        return replies

    def answer_batch(
        self,
        pool: SearchPool,
        batch: pb.BatchMatchOrdersRequest | pb.BatchMatchTripsRequest,
        call: Call,
    ) -> bytes:
        count = len(batch.requests)
        check_at_most(count, MAX_SEARCHES, "searches", "requests")
        call.stopwatch.lap("parse")
        results, sent, room = list[bytes](), list[_Answer](), _MAX_RESULTS_BYTES
        with closing(pool.map(self._part, [(each, call) for each in batch.requests])) as parts:
            for answers, stopwatch in parts:
                call.stopwatch.add(stopwatch.stage_s.items())
                for answer in answers:
                    result = _result(answer)
                    if (room := room - len(result)) < 0:
                        break
                    results.append(result)
                    if isinstance(answer, _Answer):
                        sent.append(answer)
                    elif isinstance(answer, ShunluError):
                        call.rejections.append(answer.reason)
                if room < 0:
                    break
        # Only now, since nobody sees the lists of a call that is cancelled.
        for answer in sent:
            self._log(answer)
        call.stopwatch.skip()
        if left := count - len(results):
            full = Exhausted("REPLY_FULL", "the reply is near 4 MiB. Send this request again.")
            results += [_result(full)] * left
            call.rejections += [full.reason] * left
        return b"".join(results)

    def _part(self, asked: Sequence[_Asked]) -> tuple[list[_Answer | Failure], Stopwatch]:
        stopwatch = Stopwatch()
        answers = self._answers(asked, stopwatch)
        stopwatch.lap("reply")
        return answers, stopwatch

    def _answers(self, asked: Sequence[_Asked], stopwatch: Stopwatch) -> list[_Answer | Failure]:
        requests = for_each(self._request, asked)
        stopwatch.lap("parse")
        matcher = self._book.matcher
        found = matcher.search(requests, stopwatch)
        searched = with_inputs(asked, with_inputs(requests, found))
        return for_each(partial(self._answer, matcher), searched)

    def _request(self, asked: _Asked) -> SearchRequest:
        message, call = asked
        limit, options = parse_limit(message.limit), parse_options(message)
        rankers = self._book.rankers
        if options.attributes:
            rankers.check_attributes(REQUEST, options.attributes, "attributes")
        if message.with_items or (message.explain and rankers.can_explain):
            leave_event_loop()
        requester: Trip | Order | str
        if isinstance(message, pb.MatchOrdersRequest):
            if requester := message.trip_id:
                _check_only_id(requester, Trip.KIND, message.HasField("trip"))
            else:
                requester = checked_item(rankers, self._parse.trip(message.trip, "trip."), "trip.")
        elif id := message.order_id:
            _check_only_id(id, Order.KIND, message.HasField("order"))
            leave_event_loop()
            requester = lookups.open_order(self._book, id, call.now_s)
        else:
            requester = checked_item(rankers, self._parse.order(message.order, "order."), "order.")
        call.estimated = self._format.estimated
        return SearchRequest(requester, limit, call.now_s, options)

    def _answer(
        self, matcher: Matcher, searched: tuple[_Asked, tuple[SearchRequest, Found]]
    ) -> _Answer:
        (message, call), (request, (ranking, obstacles)) = searched
        if (
            message.with_items
            or message.with_routes
            or (message.explain and ranking.layout.learned)
        ):
            ranking, matches = self._details.encode(matcher, ranking, message)
        else:
            matches = self._format.matches(ranking)
        reply: pb.MatchOrdersResponse | pb.MatchTripsResponse
        if isinstance(request.requester, Order):
            reply = summary(pb.MatchTripsResponse(), ranking, message.explain, call)
            has_walkers = request.requester.max_walk_m > 0
        else:
            reply = summary(pb.MatchOrdersResponse(), ranking, message.explain, call)
            has_walkers = matcher.index.has_walkers
            if obstacles:
                reply.trip_obstacles.extend(plan_obstacles(obstacles, call))
        if has_walkers and matcher.cost_model.no_walking:
            reply.walk_fallback = walk_fallback(matcher.cost_model, call)
        return _Answer(matches + reply.SerializeToString(), ranking, reply.request_id)

    def _log(self, answer: _Answer) -> None:
        self._responses.add(answer.ranking.response(answer.request_id))


def checked_item(rankers: Rankers, item: AnyItem, at: str = "") -> AnyItem:
    """Refuses an order or a trip whose attributes the serving models cannot read."""
    if item.attributes:
        rankers.check_attributes(item.KIND, item.attributes, f"{at}attributes")
    return item


def summary(reply: Reply, ranking: Ranking, explain: bool, call: Call) -> Reply:
    reply.feasible_count = ranking.feasible_count
    reply.ranker = ranking.ranker
    reply.request_id = new_request_id(ranking.query.topic)
    if ranking.fallback:
        reply.ranker_fallback = ranking.fallback
        call.fallbacks.append(RULE_RANKED)
    if (faults := ranking.faults) is not NO_FAULTS:
        reply.missing_features.extend(faults.missing)
        reply.out_of_range_features.extend(faults.out_of_range)
        call.fallbacks += faults.reasons
    if explain:
        reply.fallen.update(ranking.fallen)
        if why := ranking.explain_fallback:
            reply.explain_fallback = why
            call.fallbacks.append(NO_EXPLANATION)
    return reply


def _result(answer: _Answer | Failure) -> bytes:
    """Encodes a batch's response with only this result. Both kinds have the same fields."""
    if isinstance(answer, DeadlineExceeded):
        raise answer
    if isinstance(answer, _Answer):
        return encode_result(answer.reply)
    refusal = pb.MatchOrdersResult(reason=answer.reason, message=str(answer)[:MAX_MESSAGE_CHARS])
    return pb.BatchMatchOrdersResponse(results=[refusal]).SerializeToString()


def _check_only_id(id: str, kind: str, has_item: bool) -> None:
    check_id(id, f"{kind}_id")
    if has_item:
        raise InvalidInput("BAD_VALUE", f"stands in place of `{kind}`. Set only one.", f"{kind}_id")
