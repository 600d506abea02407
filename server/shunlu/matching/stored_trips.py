"""Defines what a process keeps in memory of each stored trip."""

import msgspec

from shunlu import _native
from shunlu.matching.items import Trip
from shunlu.matching.records import TRIPS
from shunlu.matching.snapped import Snapped
from shunlu.store.records import Record


class StoredTrip(msgspec.Struct, frozen=True, gc=False):
    record: Record
    snapped: Snapped[_native.Trip] | None
    """This is None if the trip is off the map."""
    rider_ids: tuple[str, ...]
    """These are the ids of the trip's booked orders."""
    moving: Trip | None
    """Under way, this is the trip with its latest fix. Until then only the smaller record is kept.
    """

    @property
    def trip(self) -> Trip:
        return self.moving or TRIPS.decode(self.record)
