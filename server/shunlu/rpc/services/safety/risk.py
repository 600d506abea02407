"""Safety's calls before and after a trip."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial

import msgspec
from prometheus_client import Counter, Gauge

from shunlu.app import App
from shunlu.errors import NotFound, ShunluError, attempt
from shunlu.limits import MAX_BATCH, check_at_most
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.matching.formatting import rejected
from shunlu.rpc.services.safety import risk_requests
from shunlu.rpc.services.safety.risk_parsing import PARTIES, reason_messages
from shunlu.safety.conversation import Party
from shunlu.safety.disputes.evidence import Evidence, compressed_until
from shunlu.store.records import Receipt
from shunlu.v1 import safety_risk_pb2 as pb
from shunlu.v1.common_pb2 import WriteResult

_AUDIENCES = {party: number for number, party in PARTIES.items()}
_MODEL_UNUSED = "SAFETY_RULES"


class RiskCalls:
    def __init__(self, app: App, metrics: Metrics) -> None:
        self._app = app
        self._assessor = app.assessor
        self._datum = app.settings.datum
        counter = partial(Counter, registry=metrics.registry)
        self._guided = cache(counter("shunlu_guidance", "Messages selected.", ["code"]).labels)
        self._judged = cache(counter("shunlu_verdicts", "Disputes judged.", ["verdict"]).labels)
        risky = Gauge("shunlu_risky_users", "Kept apart.", ["role"], registry=metrics.registry)
        for party in Party:
            risky.labels(party).set_function(partial(app.assessor.standings.count, party))

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {
            "AssessRisk": Method(self.assess_risk, executors.answers),
            "JudgeDispute": Method(self.judge_dispute, executors.lookups),
            "RecordLabels": Method(self.record_labels, executors.writes),
        }

    def assess_risk(self, request: pb.AssessRiskRequest, call: Call) -> pb.AssessRiskResponse:
        language = risk_requests.language(request.language)
        booking = risk_requests.booking(request, self._datum, self._assessor.history, call.now_s)
        found = self._assessor.assess(booking, explain=request.explain)
        reply = pb.AssessRiskResponse(
            keep_apart=self._assessor.keeps_apart(booking),
            notes=found.notes,
            fallback=found.fallback,
        )
        for name, risk in found.risks.items():
            message: pb.Risk = getattr(reply, name)
            message.chance, message.raw_score = risk.chance, risk.raw_score
            message.source, message.high = risk.source, risk.is_high
            message.reasons.extend(reason_messages(risk.reasons))
        for each in found.guidance:
            reply.guidance.add(
                code=each.code, audience=_AUDIENCES[each.audience], text=each.texts[language]
            )
            self._guided(each.code).inc()
        call.fallbacks += [_MODEL_UNUSED] * bool(found.fallback)
        return reply

    def judge_dispute(self, request: pb.JudgeDisputeRequest, call: Call) -> pb.JudgeDisputeResponse:
        given = risk_requests.evidence(request, self._datum)
        evidence = self._with_stored_trace(given, request, call.now_s)
        found = self._assessor.judge(evidence)
        self._judged(found.verdict).inc()
        call.fallbacks += [_MODEL_UNUSED] * bool(found.fallback)
        return pb.JudgeDisputeResponse(
            verdict=pb.JudgeDisputeResponse.Verdict.Value(f"VERDICT_{found.verdict.name}"),
            reasons=reason_messages(found.reasons),
            source=found.source,
            chances={verdict.value: chance for verdict, chance in found.chances.items()},
            contributions=reason_messages(found.contributions),
            raw_score=found.raw_score,
            used_stored_trace=evidence != given,
            fallback=found.fallback,
        )

    def record_labels(self, request: pb.RecordLabelsRequest, call: Call) -> pb.RecordLabelsResponse:
        check_at_most(len(request.labels), MAX_BATCH, "items", "labels")
        check_at_most(len(request.histories), MAX_BATCH, "items", "histories")
        labels = [attempt(risk_requests.label, each, call.now_s) for each in request.labels]
        users = [
            attempt(risk_requests.user_history, each, call.now_s) for each in request.histories
        ]
        of_labels = self._assessor.labels.record(labels, call.now_s)
        of_users = self._assessor.standings.record(users, call.now_s) if users else []
        if users:
            self._app.keep_apart(call.now_s)
        call.rejections += (x.reason for x in (*of_labels, *of_users) if isinstance(x, ShunluError))
        return pb.RecordLabelsResponse(
            label_results=_results((each.trip_id for each in request.labels), of_labels),
            history_results=_results((each.user_id for each in request.histories), of_users),
        )

    def _with_stored_trace(
        self, given: Evidence, request: pb.JudgeDisputeRequest, now_s: float
    ) -> Evidence:
        if request.trip_id and given.pickup and not (given.driver_points and given.rider_points):
            with suppress(NotFound):
                trace = self._app.watches.trace(request.trip_id, now_s)
                stored = trace.driver_points(), trace.rider_points().get(request.rider_id, ())
                driver, rider = (compressed_until(points, given.end_s) or () for points in stored)
                return msgspec.structs.replace(
                    given,
                    driver_points=given.driver_points or driver,
                    rider_points=given.rider_points or rider,
                )
        return given


def _results(ids: Iterable[str], outcomes: Sequence[Receipt | ShunluError]) -> list[WriteResult]:
    def result(id: str, outcome: Receipt | ShunluError) -> WriteResult:
        if isinstance(outcome, ShunluError):
            return rejected(id, outcome)
        if outcome.applied:
            return WriteResult(id=id, outcome=WriteResult.OUTCOME_APPLIED)
        why = "time: a later one is stored."
        return WriteResult(
            id=id, outcome=WriteResult.OUTCOME_STALE, reason="STALE_TIME", message=why
        )

    return list(map(result, ids, outcomes))
