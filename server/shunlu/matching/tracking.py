"""Map-matches the GPS fixes of a car under way. cpp/roads/map_matching.cpp holds the model."""

from collections.abc import Sequence
from typing import NamedTuple

import h3.api.basic_int as h3
from msgspec.structs import astuple, replace

from shunlu import _native
from shunlu._native import SnappedPoint
from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Place
from shunlu.matching.cells import RESOLUTION
from shunlu.matching.cost_model import CostModel
from shunlu.matching.items import Progress, Track

# The last place that the car served, or its origin; then its next place, if it has one. Any later
# places are ignored.
Leg = Sequence[SnappedPoint]


class CarPosition(NamedTuple):
    track: Track
    point: SnappedPoint
    at_stop_since_s: float
    """The car reached the end of its leg at this time. It is NaN while the car is elsewhere."""


class Tracker:
    def __init__(self, cost_model: CostModel) -> None:
        self._cost_model = cost_model
        self._native = cost_model.tracker

    def match(
        self, leg: Leg, place: Place, time_s: float, previous: Track | None, now_s: float | None
    ) -> Track:
        """Matches on the weights in force at `now_s`, if it is given, since a plan follows those.

        A track names a stop by its place on the map's own weights, wherever a closure has moved it.
        """
        ends = leg[:2]
        if now_s is not None and (live := self._cost_model.live_leg(ends, now_s)):
            before = previous and _at_same_end(previous, ends, live.ends)
            track = _match(live.tracker, live.ends, place, time_s, before)
            # Otherwise the car is on a closed road, or cut off from an end of its leg.
            if not track.is_off_road:
                return _at_same_end(track, live.ends, ends)
        return _match(self._native, ends, place, time_s, previous)

    def track(
        self, leg: Leg, progress: Progress, previous: Progress | None, now_s: float | None
    ) -> Track:
        """Map-matches a progress that was sent with its trip, ignoring any track that it has."""
        before = self.known(leg, previous)
        if progress.served and progress.place == progress.served[-1]:
            fields = self._native.at_start(
                start=leg[0], time_s=progress.time_s, previous=astuple(before) if before else None
            )
            return Track(*fields)
        # A fix that is sent again must not confirm itself.
        if previous and before and _fix(previous) == _fix(progress):
            return before
        return self.match(leg, progress.place, progress.time_s, before, now_s)

    def known(self, leg: Leg, progress: Progress | None) -> Track | None:
        """Returns the progress's track, and computes one if an earlier release stored none."""
        if progress is None:
            return None
        return progress.track or self.match(leg, progress.place, progress.time_s, None, now_s=None)

    def locate(self, leg: Leg, progress: Progress) -> CarPosition:
        """Locates the car by its track, or by its fix alone if it has no track on this map."""
        located = self._follow(leg, progress.track) if progress.track else None
        located = located or self._follow(leg, self.track(leg, progress, None, now_s=None))
        assert located
        return located

    def off_road(self, place: Place, field: str) -> InvalidInput:
        """Returns the error that says why a fix could not be used."""
        snapped = attempt(self._cost_model.snap, Place(place.lat, place.lng), field)
        if isinstance(snapped, InvalidInput):
            return snapped
        return InvalidInput("OFF_ROAD", "is near no road that leads to the next stop.", field)

    def _follow(self, leg: Leg, track: Track) -> CarPosition | None:
        position = self._native.position(start=leg[0], end=_end(leg), track=astuple(track))
        if position is None:
            return None
        point, at_stop_since_s = position
        return CarPosition(track, point, at_stop_since_s)


def cell_under(track: Track) -> int:
    cell: int = h3.latlng_to_cell(track.lat, track.lng, RESOLUTION)
    return cell


def _match(
    tracker: _native.Tracker, leg: Leg, place: Place, time_s: float, previous: Track | None
) -> Track:
    before = astuple(previous) if previous else None
    fields = tracker.match(
        leg[0], _end(leg), place.lat, place.lng, place.heading_deg, time_s, before
    )
    return Track(*fields)


def _at_same_end(track: Track, leg: Leg, other: Leg) -> Track:
    """Moves a car that stands at an end of `leg` to that end of `other`. The far end wins a tie."""
    if track.at_stop_since_s is not None:
        for end, moved in zip(leg[::-1], other[::-1], strict=True):
            if end.lat_lng == (track.lat, track.lng):
                lat, lng = moved.lat_lng
                return replace(track, lat=lat, lng=lng)
    return track


def _end(leg: Leg) -> SnappedPoint | None:
    return leg[1] if len(leg) > 1 else None


def _fix(progress: Progress) -> tuple[Place, float]:
    return progress.place, progress.time_s
