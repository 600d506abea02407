import math
from functools import cache, partial

from prometheus_client import Counter, Gauge

from shunlu.app import App
from shunlu.errors import InvalidInput, ShunluError
from shunlu.incentives.coupons.redemptions import Counted, CouponRedemption
from shunlu.incentives.subsidy.dictionary import MAX_AMOUNT, Dictionary
from shunlu.incentives.subsidy.ledger import Redemption
from shunlu.incentives.subsidy.quotes import NO_PLAN
from shunlu.limits import check_id
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.batches import applied, rejected, stale, write_batch
from shunlu.rpc.services.converters import parse_place, seconds, stamp
from shunlu.rpc.services.coupons import coupon_spend
from shunlu.store.records import DISK_FULL
from shunlu.v1 import subsidies_pb2 as pb
from shunlu.v1.common_pb2 import WriteResult

# A caller's clock may be a little ahead of ours.
_CLOCK_SLACK_S = 60

_Recorded = Counted | tuple[Redemption, Redemption | None]


class SubsidyCalls:
    def __init__(self, app: App, metrics: Metrics) -> None:
        self._subsidies, self._coupons = app.subsidies, app.coupons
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
        meaning = "The expected cost of quotes whose redemptions are not reported."
        Gauge("shunlu_subsidy_unreported", meaning, registry=registry).set_function(
            self._unreported
        )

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
        until_s = 0.0
        if request.HasField("complete_until"):
            until_s = seconds(request.complete_until, "complete_until")
            if until_s > call.now_s + _CLOCK_SLACK_S:
                raise InvalidInput("BAD_TIME", "is in the future.", "complete_until")
        results = write_batch(
            call,
            request.redemptions,
            "redemptions",
            parse=_redemption,
            apply=self._record,
            id_of=lambda sent: sent.order_id,
            result_of=partial(_result, self._subsidies.promoted()),
        )
        self._subsidies.quoted.note_complete(until_s, call.now_s)
        return pb.RecordRedemptionsResponse(results=results)

    def get_spend(self, request: pb.GetSpendRequest, call: Call) -> pb.GetSpendResponse:
        campaigns = [coupon_spend(each) for each in self._coupons.statuses(call.now_s)]
        if campaigns and not self._subsidies.promoted():
            return pb.GetSpendResponse(coupon_campaigns=campaigns)
        dictionary, spend, unreported, decision = self._subsidies.budget_status(call.now_s)
        terms = dictionary.terms
        reply = pb.GetSpendResponse(
            dictionary=dictionary.name,
            start_time=stamp(terms.slots.start_s),
            end_time=stamp(terms.slots.end_s),
            budget=terms.budget,
            spent=spend.amount,
            remaining=spend.left_of(terms.budget),
            redemption_count=spend.redemptions,
            unreported=unreported,
            coupon_campaigns=campaigns,
        )
        if decision:
            reply.slot_dictionary = decision.dictionary
            reply.slot_reserve, reply.slot_stopped = decision.reserve, decision.is_stopped
        return reply

    def _record(
        self, valid: list[Redemption | CouponRedemption], now_s: float
    ) -> list[_Recorded | ShunluError]:
        subsidies = [each for each in valid if isinstance(each, Redemption)]
        coupons = [each for each in valid if isinstance(each, CouponRedemption)]
        earlier = iter(self._subsidies.ledger.record(subsidies, now_s) if subsidies else ())
        counted = iter(self._coupons.redeem(coupons, now_s) if coupons else ())
        return [(x, next(earlier)) if isinstance(x, Redemption) else next(counted) for x in valid]

    def _unreported(self) -> float:
        dictionary = self._subsidies.promoted()
        return self._subsidies.unreported(dictionary) if dictionary else math.nan

    def _remaining(self) -> float:
        if not (dictionary := self._subsidies.promoted()):
            return math.nan
        return self._subsidies.ledger.spend(dictionary.terms.slots).left_of(dictionary.terms.budget)


def _redemption(sent: pb.Redemption) -> Redemption | CouponRedemption:
    of_coupon = sent.user_id, sent.campaign, sent.coupon
    if not any(of_coupon) and not sent.HasField("quote_time"):
        raise InvalidInput("BAD_TIME", "is unset.", "quote_time")
    if not sent.HasField("amount"):
        raise InvalidInput("BAD_VALUE", "is unset.", "amount")
    quote_time_s = 0.0 if any(of_coupon) else seconds(sent.quote_time, "quote_time")
    check_id(sent.order_id, "order_id")
    if not 0 <= (amount := sent.amount) <= MAX_AMOUNT:
        raise InvalidInput("BAD_VALUE", f"{amount:g} is not from 0 to {MAX_AMOUNT:g}.", "amount")
    if any(of_coupon):
        return CouponRedemption(sent.order_id, amount, *of_coupon)
    return Redemption(sent.order_id, quote_time_s, amount)


def _result(dictionary: Dictionary | None, id: str, recorded: _Recorded) -> WriteResult:
    if isinstance(recorded, Counted):
        if recorded.lacks_grant:
            return applied(id, "NOT_GRANTED", "user_id: has no such grant. The amount counts.")
        return applied(id) if recorded.is_new else stale(id)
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
