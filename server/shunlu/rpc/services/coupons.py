from collections.abc import Iterator, Sequence
from itertools import islice
from time import time

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from shunlu.app import App
from shunlu.errors import attempt
from shunlu.incentives.coupons.answers import Answer, Answers, CampaignStatus, Coupons, NoCoupon
from shunlu.limits import MAX_BATCH, check_at_most
from shunlu.rpc.runtime.dispatch import BatchedMethod, Call
from shunlu.rpc.runtime.executors import Executors, leave_event_loop
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.converters import stamp
from shunlu.stopwatch import Stopwatch
from shunlu.v1 import coupons_pb2 as pb

_REASONS = {each: getattr(pb.UserCoupon, f"REASON_{each.name}") for each in NoCoupon}
_GAUGES = {
    "spent": ("spent", "The recorded redemptions."),
    "remaining": ("remaining", "The budget less the recorded redemptions."),
    "liability": ("liability", "What the granted coupons may still cost."),
    "grants": ("grant_count", "Users who were granted a coupon."),
    "stopped": ("stopped", "1 while the budget covers no new user."),
}


class CouponCalls:
    def __init__(self, app: App, metrics: Metrics) -> None:
        self._coupons = app.coupons
        metrics.registry.register(_CampaignGauges(app.coupons))

    def methods(self, executors: Executors) -> dict[str, BatchedMethod]:
        return {"GetCoupons": BatchedMethod(self.get_coupons, executors.coupons)}

    def get_coupons(
        self, calls: Sequence[tuple[pb.GetCouponsRequest, Call]], stopwatch: Stopwatch
    ) -> list[bytes | Exception]:
        """The first grants of calls that waited together are one transaction."""
        errors = [attempt(_check_size, request) for request, _ in calls]
        valid = (request for (request, _), error in zip(calls, errors, strict=True) if not error)
        user_ids = [id for request in valid for id in request.user_ids]
        answers = self._coupons.answer(user_ids, calls[0][1].now_s, leave_event_loop)
        by_user = iter(answers.by_user)
        return [
            error or _reply(request, call, list(islice(by_user, len(request.user_ids))), answers)
            for (request, call), error in zip(calls, errors, strict=True)
        ]


def coupon_spend(status: CampaignStatus) -> pb.CouponSpend:
    campaign, account = status.dictionary.campaign, status.account
    return pb.CouponSpend(
        campaign=campaign.name,
        dictionary=status.dictionary.name,
        start_time=stamp(min(campaign.starts_s, account.starts_s)),
        end_time=stamp(campaign.ends_s),
        budget=campaign.budget,
        spent=account.spent,
        remaining=None if campaign.budget is None else round(campaign.budget - account.spent, 6),
        redemption_count=account.redemptions,
        grant_count=account.granted.grants,
        liability=status.liability,
        stopped=status.is_stopped,
    )


class _CampaignGauges:
    """Every worker knows every account, so the one that is scraped speaks for all."""

    def __init__(self, coupons: Coupons) -> None:
        self._coupons = coupons

    def collect(self) -> Iterator[Metric]:
        spends = [coupon_spend(each) for each in self._coupons.statuses(time())]
        for name, (field, meaning) in _GAUGES.items():
            gauge = GaugeMetricFamily(f"shunlu_coupon_{name}", meaning, labels=["campaign"])
            for spend in spends:
                if field != "remaining" or spend.HasField("remaining"):
                    gauge.add_metric([spend.campaign], float(getattr(spend, field)))
            yield gauge


def _check_size(request: pb.GetCouponsRequest) -> None:
    check_at_most(len(request.user_ids), MAX_BATCH, "items", "user_ids")


def _reply(
    request: pb.GetCouponsRequest, call: Call, own: Sequence[Answer], answers: Answers
) -> bytes:
    reply = pb.GetCouponsResponse()
    if newest := answers.newest:
        reply.campaign, reply.dictionary = newest.campaign.name, newest.name
        reply.end_time.seconds = int(newest.campaign.ends_s)
    else:
        call.fallbacks.append("NO_CAMPAIGN")
        reply.message = "no campaign is promoted. Run `shunlu coupons plan` with --promote."
    for user_id, answer in zip(request.user_ids, own, strict=True):
        _fill(message := reply.coupons.add(user_id=user_id), answer)
        for held in answer.earlier:
            _fill(message.earlier.add(), Answer(*held))
        if answer.is_provisional or answer.coupon is NoCoupon.NOT_RECORDED:
            message.provisional, reply.fallback = answer.is_provisional, answers.fallback
    if reply.fallback:
        call.fallbacks.append(reply.fallback)
    return reply.SerializeToString()


def _fill(message: pb.UserCoupon, answer: Answer) -> None:
    if isinstance(answer.coupon, str):
        message.coupon = answer.coupon
    else:
        message.reason = _REASONS[answer.coupon]
    if dictionary := answer.dictionary:
        message.campaign, message.dictionary = dictionary.campaign.name, dictionary.name
        message.end_time.seconds = int(dictionary.campaign.ends_s)
