"""Tracks which stored trip each booked order belongs to."""


class Holders:
    """Maps each booked order to its trip, the order's holder. One thread writes.

    Only a store that an early release wrote can have an order in several trips.
    """

    def __init__(self) -> None:
        self._trip_ids: dict[str, tuple[str, ...]] = {}
        self.shared_ids: set[str] = set()
        """These are the ids of the orders that several trips hold."""

    def of(self, order_id: str) -> tuple[str, ...]:
        return self._trip_ids.get(order_id, ())

    def add(self, order_id: str, trip_id: str) -> None:
        self._set(order_id, tuple(sorted({*self.of(order_id), trip_id})))

    def remove(self, order_id: str, trip_id: str) -> None:
        self._set(order_id, tuple(id for id in self.of(order_id) if id != trip_id))

    def _set(self, order_id: str, trip_ids: tuple[str, ...]) -> None:
        if trip_ids:
            self._trip_ids[order_id] = trip_ids
        else:
            self._trip_ids.pop(order_id, None)
        (self.shared_ids.add if len(trip_ids) > 1 else self.shared_ids.discard)(order_id)
