"""Serves Assign."""

import math
import time
from functools import partial

from shunlu.app import App
from shunlu.errors import InvalidInput
from shunlu.matching.assignment import stored
from shunlu.matching.assignment.problem import (
    DEFAULT_TIME_LIMIT_S,
    AssignOptions,
    Objective,
    check_time_limit,
)
from shunlu.matching.assignment.recheck import Assigned
from shunlu.matching.obstacles import Obstacle
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors, outside_deadline
from shunlu.rpc.services.matching.formatting import Formatter, obstacles
from shunlu.rpc.services.matching.ride_watch import RideWatch
from shunlu.rpc.services.matching.search_options import parse_open_window
from shunlu.rpc.services.matching.walk_fallback import walk_fallback
from shunlu.threads import give_way
from shunlu.v1 import matching_pb2 as pb

_OBJECTIVES = {
    pb.OBJECTIVE_UNSPECIFIED: Objective.MOST_RIDERS,
    pb.OBJECTIVE_MOST_RIDERS: Objective.MOST_RIDERS,
    pb.OBJECTIVE_HIGHEST_SCORE: Objective.HIGHEST_SCORE,
}
# A commit comes after the search, which therefore plans for a time up to this much later.
_MAX_LEAD_S = 10
_DEFAULT_REPLY_BYTES = 4 << 20
# This is kept for REPLY_FULL, and that for the tags and the lengths round each plan.
_SPARE_BYTES, _FRAMING_BYTES = 500, 10


class AssignCalls:
    def __init__(self, app: App) -> None:
        self._book = app.book
        self._watch = RideWatch(app)
        self._format = Formatter(app.settings.datum, estimated=False)

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {"Assign": Method(self.assign, executors.assignments)}

    def assign(self, request: pb.AssignRequest, call: Call) -> pb.AssignResponse:
        book, options = self._book, _options(request)
        call.stopwatch.lap("parse")
        is_timed = options.objective is Objective.MOST_RIDERS and options.steps is None
        lead_s = min(options.time_limit_s, _MAX_LEAD_S) if request.commit and is_timed else 0
        proposed = stored.propose(
            book, request.trip_ids or None, options, call.now_s + lead_s, call.stopwatch
        )
        if request.commit:
            # As any write, it runs to its end once it has started.
            assigned = outside_deadline(partial(self._commit, proposed, call))
        else:
            assigned = stored.plan(book, proposed, call.now_s)
        call.stopwatch.lap("plan")
        call.rejections += [each.obstacles[0].reason for each in assigned if each.obstacles]

        solution = proposed.solution
        reply = pb.AssignResponse(
            assignments=map(_assignment, assigned),
            served_count=sum(len(each.riders) for each in assigned),
            upper_bound=solution.upper_bound,
            added_driving_s=sum(each.added_s for each in assigned),
            in_turn_count=solution.in_turn_count,
            trip_count=solution.trip_count,
            order_count=solution.order_count,
            pair_count=solution.pair_count,
            step_count=solution.step_count,
            missing_trip_ids=proposed.missing_trip_ids,
            missing_order_ids=solution.missing_order_ids,
            fallbacks=obstacles(solution.fallbacks),
        )
        call.fallbacks += [each.reason for each in solution.fallbacks]
        cost_model = book.view.cost_model
        if book.view.index.has_walkers and (why := walk_fallback(cost_model, call)):
            reply.fallbacks.add(reason=cost_model.no_walking, message=why)
        if full := self._add_plans(
            reply, assigned, request.max_reply_bytes or _DEFAULT_REPLY_BYTES
        ):
            reply.fallbacks.extend(obstacles([full]))
            call.fallbacks.append(full.reason)
        return reply

    def _commit(self, proposed: stored.Proposed, call: Call) -> list[Assigned]:
        assigned = stored.commit(self._book, proposed, time.time)
        watched_ids = self._watch.among(each.trip_id for each in assigned if each.is_booked)
        self._watch.update_stops(watched_ids, call.now_s, call)
        return assigned

    def _add_plans(
        self, reply: pb.AssignResponse, assigned: list[Assigned], max_bytes: int
    ) -> Obstacle | None:
        """Adds the plans, and then their routes, while there is room. Says what is left out."""
        room = max_bytes - reply.ByteSize() - _SPARE_BYTES
        planned = [
            (message, each.plan)
            for message, each in zip(reply.assignments, assigned, strict=True)
            if each.plan
        ]
        for done, (message, plan) in enumerate(planned):
            give_way()
            message.plan.CopyFrom(self._format.plan_without_lines(plan))
            if (room := room - message.plan.ByteSize() - _FRAMING_BYTES) < 0:
                message.ClearField("plan")
                return _reply_full(f"every route, and the last {len(planned) - done:,} plans")
        for done, (message, plan) in enumerate(planned):
            give_way()
            room += message.plan.ByteSize()
            self._format.add_lines(message.plan, plan)
            if (room := room - message.plan.ByteSize()) < 0:
                message.plan.CopyFrom(self._format.plan_without_lines(plan))
                return _reply_full(f"the routes of the last {len(planned) - done:,} plans")
        return None


def _options(request: pb.AssignRequest) -> AssignOptions:
    if request.objective not in _OBJECTIVES:
        known = ", ".join(pb.Objective.keys()[1:])
        raise InvalidInput("BAD_VALUE", f"{request.objective} is none of {known}.", "objective")
    time_limit_s = request.time_limit_s or DEFAULT_TIME_LIMIT_S
    check_time_limit(time_limit_s, "time_limit_s")
    from_s, until_s = parse_open_window(request.pickup_window, "pickup_window")
    return AssignOptions(
        objective=_OBJECTIVES[request.objective],
        time_limit_s=time_limit_s,
        steps=request.steps if request.HasField("steps") else None,
        seed=request.seed,
        order_ids=request.order_ids[:] or None,
        from_s=-math.inf if from_s is None else from_s,
        until_s=math.inf if until_s is None else until_s,
    )


def _assignment(assigned: Assigned) -> pb.Assignment:
    return pb.Assignment(
        trip_id=assigned.trip_id,
        order_ids=assigned.order_ids,
        booked=assigned.is_booked,
        obstacles=obstacles(assigned.obstacles),
        skipped_order_ids=assigned.skipped_order_ids,
        added_driving_s=assigned.added_s,
        score=assigned.proposal.score,
    )


def _reply_full(left_out: str) -> Obstacle:
    message = (
        f"The reply has no room for {left_out}. Raise `max_reply_bytes`, and your client's limit."
    )
    return Obstacle("REPLY_FULL", message)
