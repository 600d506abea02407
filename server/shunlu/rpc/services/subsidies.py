import math
from functools import cache, partial

from prometheus_client import Counter, Gauge

from shunlu.app import App
from shunlu.errors import InvalidInput
from shunlu.incentives.subsidy.dictionary import MAX_AMOUNT, Dictionary
from shunlu.incentives.subsidy.ledger import Redemption
from shunlu.incentives.subsidy.quotes import NO_PLAN
from shunlu.limits import check_id
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.batches import applied, rejected, stale, write_batch
from shunlu.rpc.services.converters import parse_place, seconds, stamp
from shunlu.store.records import DISK_FULL
from shunlu.v1 import subsidies_pb2 as pb
from shunlu.v1.common_pb2 import WriteResult


class SubsidyCalls:
    def __init__(self, app: App, metrics: Metrics) -> None:
        self._subsidies = app.subsidies
        self._datum = app.settings.datum
        registry = metrics.registry
        quotes = Counter(
            "shunlu_subsidy_quotes", "Subsidy quotes, by reason.", ["reason"], registry=registry
        )
        self._quotes = cache(quotes.labels)
        for reason in ("BUDGET_STOP", DISK_FULL):
            self._quotes(reason)
        remaining = Gauge("shunlu_subsidy_remaining", "The unspent budget.", registry=registry)
        remaining.set_function(self._remaining)

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {
            # It writes at most once a slot, and other quotes must wait for that write anyway.
            "GetSubsidy": Method(self.get_subsidy, executors.answers),
            "RecordRedemptions": Method(self.record_redemptions, executors.writes),
            "GetSpend": Method(self.get_spend, executors.lookups),
        }

    def get_subsidy(self, request: pb.GetSubsidyRequest, call: Call) -> pb.GetSubsidyResponse:
        origin = parse_place(request.origin, self._datum, "origin")
        destination = parse_place(request.destination, self._datum, "destination")
        time_s = seconds(request.time, "time") if request.HasField("time") else call.now_s
        amount, reason, decision, is_provisional = self._subsidies.quote(
            origin, destination, time_s, call.now_s
        )
        self._quotes(reason or "PLANNED").inc()
        if reason == DISK_FULL:
            call.fallbacks.append(reason)
        reply = pb.GetSubsidyResponse(
            amount=amount, reason=reason, dictionary=decision.dictionary, provisional=is_provisional
        )
        if reason == "NO_DICTIONARY":
            reply.message = NO_PLAN
        # Rounded down, so that the time stays in its slot.
        reply.quote_time.seconds = int(time_s)
        if decision.dictionary:
            reply.slot_end_time.seconds = decision.end_s
        return reply

    def record_redemptions(
        self, request: pb.RecordRedemptionsRequest, call: Call
    ) -> pb.RecordRedemptionsResponse:
        results = write_batch(
            call,
            request.redemptions,
            "redemptions",
            parse=_redemption,
            apply=lambda valid, now_s: zip(
                valid, self._subsidies.ledger.record(valid, now_s), strict=True
            ),
            id_of=lambda sent: sent.order_id,
            result_of=partial(_result, self._subsidies.promoted()),
        )
        return pb.RecordRedemptionsResponse(results=results)

    def get_spend(self, request: pb.GetSpendRequest, call: Call) -> pb.GetSpendResponse:
        dictionary, spend, decision = self._subsidies.budget_status(call.now_s)
        terms = dictionary.terms
        reply = pb.GetSpendResponse(
            dictionary=dictionary.name,
            start_time=stamp(terms.slots.start_s),
            end_time=stamp(terms.slots.end_s),
            budget=terms.budget,
            spent=spend.amount,
            remaining=spend.left_of(terms.budget),
            redemption_count=spend.redemptions,
        )
        if decision:
            reply.slot_dictionary = decision.dictionary
            reply.slot_reserve, reply.slot_stopped = decision.reserve, decision.is_stopped
        return reply

    def _remaining(self) -> float:
        if not (dictionary := self._subsidies.promoted()):
            return math.nan
        return self._subsidies.ledger.spend(dictionary.terms.slots).left_of(dictionary.terms.budget)


def _redemption(sent: pb.Redemption) -> Redemption:
    if not sent.HasField("quote_time"):
        raise InvalidInput("BAD_TIME", "is unset.", "quote_time")
    if not sent.HasField("amount"):
        raise InvalidInput("BAD_VALUE", "is unset.", "amount")
    quote_time_s = seconds(sent.quote_time, "quote_time")
    check_id(sent.order_id, "order_id")
    if not 0 <= (amount := sent.amount) <= MAX_AMOUNT:
        raise InvalidInput("BAD_VALUE", f"{amount:g} is not from 0 to {MAX_AMOUNT:g}.", "amount")
    return Redemption(sent.order_id, quote_time_s, amount)


def _result(
    dictionary: Dictionary | None, id: str, recorded: tuple[Redemption, Redemption | None]
) -> WriteResult:
    sent, earlier = recorded
    if earlier and earlier.amount != sent.amount:
        message = f"this order has already redeemed {earlier.amount:g}, which stands."
        return rejected(id, InvalidInput("ALREADY_REDEEMED", message, "amount"))
    if earlier:
        return stale(id)
    if dictionary and dictionary.terms.slots.covers(sent.quote_time_s):
        return applied(id)
    message = "quote_time: is recorded, but lies outside the promoted campaign."
    return applied(id, "OUTSIDE_DATES", message)
