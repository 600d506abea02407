"""Implements AssessRisk, JudgeDispute and RecordLabels."""

from contextlib import suppress
from functools import cache, partial

from prometheus_client import Counter, Gauge

from shunlu.app import App
from shunlu.errors import NotFound
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.batches import applied, parse_batch, stale, write_results
from shunlu.rpc.services.safety import risk_messages as convert
from shunlu.rpc.services.safety.chat import ChatReading
from shunlu.safety.conversation import Party
from shunlu.safety.disputes.evidence import Evidence, with_trace
from shunlu.store.records import Receipt
from shunlu.v1 import safety_risk_pb2 as pb
from shunlu.v1.common_pb2 import WriteResult

_AUDIENCES = {party: number for number, party in convert.PARTIES.items()}
_MODEL_UNUSED = "SAFETY_RULES"


class RiskCalls:
    def __init__(self, app: App, metrics: Metrics, chat: ChatReading) -> None:
        self._chat = chat
        self._app = app
        self._assessor = app.assessor
        self._datum = app.settings.datum
        counter = partial(Counter, registry=metrics.registry)
        self._guided = cache(counter("shunlu_guidance", "Messages selected.", ["code"]).labels)
        self._judged = cache(counter("shunlu_verdicts", "Disputes judged.", ["verdict"]).labels)
        risky = Gauge("shunlu_risky_users", "Kept apart.", ["role"], registry=metrics.registry)
        for party in Party:
            risky.labels(party).set_function(partial(app.assessor.user_profiles.count, party))

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {
            "AssessRisk": Method(self.assess_risk, executors.answers),
            "JudgeDispute": Method(self.judge_dispute, executors.lookups),
            "RecordLabels": Method(self.record_labels, executors.writes),
        }

    def assess_risk(self, request: pb.AssessRiskRequest, call: Call) -> pb.AssessRiskResponse:
        language = convert.parse_language(request.language)
        said = self._chat.read_all(request.conversation, call)
        booking = convert.parse_booking(
            request, said.conversation, self._datum, self._assessor.history, call.now_s
        )
        found = self._assessor.assess(booking, explain=request.explain)
        reply = pb.AssessRiskResponse(
            keep_apart=self._assessor.keeps_apart(booking),
            notes=found.notes,
            fallback=found.fallback,
            chat_fallbacks=said.fallbacks,
            missing_features=found.faults.missing,
            out_of_range_features=found.faults.out_of_range,
        )
        for name, risk in found.risks.items():
            message: pb.Risk = getattr(reply, name)
            message.chance, message.raw_score = risk.probability, risk.raw_score
            message.source, message.high = risk.source, risk.is_high
            message.reasons.extend(convert.reason_messages(risk.reasons))
        for each in found.guidance:
            reply.guidance.add(
                code=each.code, audience=_AUDIENCES[each.audience], text=each.texts[language]
            )
            self._guided(each.code).inc()
        if found.fallback:
            call.fallbacks.append(_MODEL_UNUSED)
        call.fallbacks.extend((*found.faults.reasons, *said.fallbacks))
        return reply

    def judge_dispute(self, request: pb.JudgeDisputeRequest, call: Call) -> pb.JudgeDisputeResponse:
        said = self._chat.read_all(request.conversation, call)
        given = convert.parse_evidence(request, said.conversation, self._datum)
        evidence = self._with_stored_trace(given, request, call.now_s)
        found = self._assessor.judge(evidence)
        self._judged(found.verdict).inc()
        call.fallbacks += said.fallbacks
        if found.fallback:
            call.fallbacks.append(_MODEL_UNUSED)
        return pb.JudgeDisputeResponse(
            verdict=pb.JudgeDisputeResponse.Verdict.Value(f"VERDICT_{found.verdict.name}"),
            reasons=convert.reason_messages(found.reasons),
            source=found.source,
            chances={verdict.value: p for verdict, p in found.probabilities.items()},
            contributions=convert.reason_messages(found.contributions),
            raw_score=found.raw_score,
            used_stored_trace=evidence != given,
            fallback=found.fallback,
            chat_fallbacks=said.fallbacks,
        )

    def record_labels(self, request: pb.RecordLabelsRequest, call: Call) -> pb.RecordLabelsResponse:
        # Both are parsed first, so that a list that is too long stores nothing.
        labels = parse_batch(request.labels, "labels", lambda x: convert.parse_label(x, call.now_s))
        users = parse_batch(
            request.histories, "histories", lambda x: convert.parse_user_history(x, call.now_s)
        )
        of_labels = self._assessor.labels.record(labels, call.now_s)
        of_users = self._assessor.user_profiles.record(users, call.now_s) if users else []
        if users:
            self._app.keep_apart(call.now_s)
        trip_ids = (each.trip_id for each in request.labels)
        user_ids = (each.user_id for each in request.histories)
        return pb.RecordLabelsResponse(
            label_results=write_results(call, trip_ids, of_labels, _result),
            history_results=write_results(call, user_ids, of_users, _result),
        )

    def _with_stored_trace(
        self, given: Evidence, request: pb.JudgeDisputeRequest, now_s: float
    ) -> Evidence:
        if request.trip_id:
            with suppress(NotFound):
                trace = self._app.watches.trace(request.trip_id, now_s)
                return with_trace(given, trace, request.rider_id)
        return given


def _result(id: str, receipt: Receipt) -> WriteResult:
    return (
        applied(id) if receipt.applied else stale(id, "STALE_TIME", "time: a later one is stored.")
    )
