"""Computes the features of a cancellation or a dispute, for training and inference alike."""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from shunlu.errors import InvalidInput
from shunlu.geo import Place
from shunlu.safety.conversation import (
    CONVERSATION_FEATURES,
    CONVERSATION_SENTENCES,
    Conversation,
    Party,
)
from shunlu.safety.watch.alerts import AlertKind
from shunlu.safety.watch.points import Point, Points
from shunlu.safety.watch.records import Trace
from shunlu_kernels.earth import Floats, to_space

# An older position says nothing of where someone was at the end.
FRESH_S = 180
_PROGRESS_OVER_S = 300
# No car is faster, so a point that is reached and left at this speed is a fault of the GPS.
_JUMP_M_PER_S = 60
_SHORTEST_RIDE_M = 500


class Evidence(msgspec.Struct, frozen=True, gc=False):
    end_s: float
    cancelled_by: Party | None = None
    """None means that the ride took place."""
    accepted_s: float | None = None
    pickup_s: float | None = None
    pickup: Place | None = None
    dropoff: Place | None = None
    driver_points: Points = ()
    rider_points: Points = ()
    conversation: Conversation = Conversation()
    has_distress_alert: bool = False

    def checked(self) -> "Evidence":
        if self.accepted_s is not None and self.accepted_s > self.end_s:
            raise InvalidInput("BAD_TIME", "is after end_time.", "accepted_time")
        return self


_CASE_SENTENCES = {
    "cancelled_by_driver": "The driver did not cancel.|The driver cancelled.",
    "cancelled_by_rider": "The rider did not cancel.|The rider cancelled.",
}
_TIME_SENTENCES = {
    "since_accepted_s": "It ended {minutes} minutes after the driver accepted.",
    "past_pickup_s": "It ended {minutes} minutes from the agreed time of the pickup.",
}
_TRACK_SENTENCES = {
    party: {
        f"{party}_closest_m": f"The {party} came within {{value}} metres of the pickup.",
        f"{party}_final_m": f"At the end the {party} was {{value}} metres from the pickup.",
        f"{party}_late_s": f"The {party} reached the pickup {{minutes}} minutes late.",
        f"{party}_wait_s": f"The {party} waited {{minutes}} minutes past the agreed time.",
        f"{party}_progress_m": f"In the last minutes the {party} came {{value}} metres nearer.",
        f"{party}_dropoff_gap_m": f"The {party} ended {{value}} metres from the drop-off.",
        f"{party}_path_ratio": f"The {party} went {{value}} times the straight distance.",
    }
    for party in Party
}
EVIDENCE_SENTENCES = {
    **_CASE_SENTENCES,
    **_TIME_SENTENCES,
    **_TRACK_SENTENCES[Party.DRIVER],
    **_TRACK_SENTENCES[Party.RIDER],
    **CONVERSATION_SENTENCES,
}
TRACK_FEATURES = {party: tuple(each) for party, each in _TRACK_SENTENCES.items()}
TIMING_FEATURES = tuple(_TIME_SENTENCES)
EVIDENCE_FEATURES = tuple(EVIDENCE_SENTENCES)

Facts = dict[str, float]


class _LocalTrack(NamedTuple):
    times_s: Floats
    points: Floats
    """The points are in metres from the pickup."""


def with_trace(given: Evidence, trace: Trace, rider_id: str) -> Evidence:
    """Adds what the watch knows: a call for help, and the positions that were not given."""
    stored = trace.driver_points(), trace.rider_points().get(rider_id, ())
    driver, rider = (
        compressed_until(points, given.end_s) if points and given.pickup else ()
        for points in stored
    )
    return msgspec.structs.replace(
        given,
        driver_points=given.driver_points or driver,
        rider_points=given.rider_points or rider,
        has_distress_alert=any(alert.kind is AlertKind.DISTRESS for alert in trace.alerts),
    )


def compressed_until(points: Points, end_s: float) -> Points:
    """Interpolates a point at the end, since a compressed trace has none during a wait."""
    if not points or not points[0].time_s < end_s < points[-1].time_s:
        return points
    times_s, lats, lngs = np.array(points).T
    lng = np.interp(end_s, times_s, np.unwrap(lngs, period=360))
    return [*points, Point(end_s, float(np.interp(end_s, times_s, lats)), float(lng))]


def facts_of(evidence: Evidence, near_m: float) -> Facts:
    """Returns EVIDENCE_FEATURES in order, with NaN for what is unknown."""
    facts = dict.fromkeys(EVIDENCE_FEATURES, math.nan)
    facts |= {f"cancelled_by_{party}": float(evidence.cancelled_by is party) for party in Party}
    for name, from_s in zip(TIMING_FEATURES, (evidence.accepted_s, evidence.pickup_s), strict=True):
        facts[name] = math.nan if from_s is None else evidence.end_s - from_s
    for party, points in zip(Party, (evidence.driver_points, evidence.rider_points), strict=True):
        if track := _track(points, evidence):
            found = _at_pickup(track, evidence, near_m) | _at_end(track, evidence, near_m)
            facts |= {f"{party}_{name}": float(value) for name, value in found.items()}
    said = evidence.conversation.features(evidence.end_s)
    return facts | dict(zip(CONVERSATION_FEATURES, said, strict=True))


def _track(points: Points, evidence: Evidence) -> _LocalTrack | None:
    rows = np.array(sorted(point for point in points if point.time_s <= evidence.end_s))
    if evidence.pickup is None or not len(rows):
        return None
    times_s, firsts = np.unique(rows[:, 0], return_index=True)
    places = to_space(np.ascontiguousarray(rows[firsts, 1:3])) - _in_space(evidence.pickup)
    is_fast = _lengths(np.diff(places, axis=0)) > _JUMP_M_PER_S * np.diff(times_s)
    is_jump = np.append(True, is_fast) & np.append(is_fast, True) & (len(times_s) > 2)
    return None if is_jump.all() else _LocalTrack(times_s[~is_jump], places[~is_jump])


def _at_pickup(track: _LocalTrack, evidence: Evidence, near_m: float) -> Facts:
    """Measures along the segments between points, since a trace may be compressed."""
    starts, steps = track.points[:-1], np.diff(track.points, axis=0)
    squares = np.maximum((steps**2).sum(axis=1), 1e-9)
    along = -(starts * steps).sum(axis=1) / squares
    between_m = _lengths(starts + along.clip(0, 1)[:, None] * steps)
    facts = {"closest_m": min(between_m.min(initial=math.inf), _lengths(track.points).min())}
    if evidence.pickup_s is None:
        return facts

    # This is the part of each segment that lies within the circle around the pickup.
    inside = near_m**2 - ((starts + along[:, None] * steps) ** 2).sum(axis=1)
    half = np.sqrt(inside.clip(0) / squares)
    enters_s, leaves_s = (
        track.times_s[:-1] + share.clip(0, 1) * np.diff(track.times_s)
        for share in (along - half, along + half)
    )
    facts["wait_s"] = (leaves_s - np.maximum(enters_s, evidence.pickup_s)).clip(0).sum()
    # Having passed by long before is not arriving.
    there = (between_m <= near_m) & (leaves_s >= evidence.pickup_s - FRESH_S)
    if there.any():
        facts["late_s"] = max(0, enters_s[there][0] - evidence.pickup_s)
    return facts


def _at_end(track: _LocalTrack, evidence: Evidence, near_m: float) -> Facts:
    if track.times_s[-1] < evidence.end_s - FRESH_S:
        return {}
    away_m = _lengths(track.points)
    facts = {"final_m": away_m[-1]}
    if track.times_s[0] <= (earlier_s := track.times_s[-1] - _PROGRESS_OVER_S):
        facts["progress_m"] = np.interp(earlier_s, track.times_s, away_m) - away_m[-1]
    if evidence.cancelled_by is None and evidence.dropoff and evidence.pickup:
        dropoff = _in_space(evidence.dropoff) - _in_space(evidence.pickup)
        facts["dropoff_gap_m"] = _lengths(track.points[-1:] - dropoff)[0]
        if (direct_m := _lengths(dropoff)[0]) >= _SHORTEST_RIDE_M and away_m.min() <= near_m:
            ridden = track.points[np.flatnonzero(away_m <= near_m)[-1] :]
            facts["path_ratio"] = _lengths(np.diff(ridden, axis=0)).sum() / direct_m
    return facts


def _in_space(place: Place) -> Floats:
    return to_space(np.array([[place.lat, place.lng]], np.float64))


def _lengths(vectors: Floats) -> Floats:
    lengths: Floats = np.sqrt((vectors**2).sum(axis=1))
    return lengths
