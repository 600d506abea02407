"""What a process keeps in memory of each stored trip."""

import msgspec

from shunlu import _native
from shunlu.matching.items import Trip
from shunlu.matching.records import trip_of
from shunlu.matching.snapping import Snapped
from shunlu.store.records import Record


class StoredTrip(msgspec.Struct, frozen=True, gc=False):
    record: Record
    snapped: Snapped[_native.Trip] | None
    """None if it does not lie on the cost model."""
    rider_ids: tuple[str, ...]
    """Of its booked orders."""
    moving: Trip | None
    """The trip with its latest fix, once it is under way. Until then, the record is smaller."""

    @property
    def trip(self) -> Trip:
        return self.moving or trip_of(self.record)
