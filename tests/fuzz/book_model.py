"""The book as docs/integrating.md describes it: one call at a time, in memory, with no roads.

Every order fits every trip. An item's `content` stands for all its other fields.
"""

from dataclasses import dataclass, field, replace
from itertools import combinations, permutations
from typing import NamedTuple


class Order(NamedTuple):
    version: int
    content: int | None = None
    """This is None once the order is removed or booked."""
    keeps_ties: bool = True


class Rider(NamedTuple):
    version: int
    content: int
    is_on_board: bool = False


@dataclass
class Trip:
    version: int
    content: int | None = None
    riders: dict[str, Rider] = field(default_factory=dict)
    fix_s: int | None = None
    last_write: str = "upsert"
    former_riders: dict[str, str] = field(default_factory=dict)

    def copy(self):
        return replace(self, riders=dict(self.riders), former_riders=dict(self.former_riders))

    def advance(self, write):
        self.version, self.last_write = self.version + 1, write


class Call(NamedTuple):
    """Names a method of the model, and its arguments."""

    name: str
    arguments: tuple


class Contents(NamedTuple):
    """Holds what a backend can read."""

    orders: dict[str, tuple[int, int]]
    trips: dict[str, tuple[int, int, dict[str, Rider], int | None]]


@dataclass
class Model:
    """Each write gives "OK" or the reason why not."""

    orders: dict[str, Order] = field(default_factory=dict)
    trips: dict[str, Trip] = field(default_factory=dict)

    def copy(self):
        return Model(dict(self.orders), {id: trip.copy() for id, trip in self.trips.items()})

    def contents(self):
        return Contents(
            {id: order[:2] for id, order in self.orders.items() if order.content},
            {
                id: (trip.version, trip.content, trip.riders, trip.fix_s)
                for id, trip in self.trips.items()
                if trip.content
            },
        )

    def is_booked(self, order_id):
        return any(order_id in trip.riders for trip in self.trips.values())

    def upsert_order(self, id, version, content):
        if (stored := self.orders.get(id)) and version <= stored.version:
            if version < stored.version or self.is_booked(id):
                return "STALE_VERSION"
            if stored.keeps_ties:
                return "OK" if content == stored.content else "STALE_VERSION"
        if self.is_booked(id):
            return "ORDER_BOOKED"
        self.orders[id] = Order(version, content, keeps_ties=version > 0)
        return "OK"

    def remove_order(self, id, version):
        stored = self.orders.get(id)
        if version is None:
            version = stored.version if stored else 1
        if stored and version < stored.version:
            return "STALE_VERSION"
        if self.is_booked(id):
            return "ORDER_BOOKED"
        self.orders[id] = Order(version)
        return "OK"

    def upsert_trip(self, id, version, content, riders):
        stored, riders = self.trips.get(id), dict(riders)
        before = stored if stored and stored.content else Trip(0)
        if stored and version < stored.version:
            return "STALE_VERSION"
        if stored and version == stored.version and (version or not stored.content):
            return "OK" if (content, riders) == (stored.content, stored.riders) else "STALE_VERSION"
        new_ids = riders.keys() - before.riders.keys()
        if any(map(self.is_booked, new_ids)):
            return "ORDER_BOOKED"
        for order_id in new_ids:
            if order_id not in self.orders:
                self.orders[order_id] = Order(riders[order_id].version, keeps_ties=False)
            elif self.orders[order_id].content:
                self._close(order_id, riders[order_id])
        self.trips[id] = Trip(
            version, content, riders, before.fix_s, "upsert", before.former_riders
        )
        return "OK"

    def remove_trip(self, id, version):
        stored = self.trips.get(id)
        if stored and stored.last_write == "book" and version == stored.version:
            return "STALE_VERSION"
        if version is None:
            version = stored.version if stored else 1
        if stored and version < stored.version:
            return "STALE_VERSION"
        if not (stored and not stored.content and version == stored.version):
            self.trips[id] = Trip(version, last_write="remove")
        return "OK"

    def book(self, trip_id, order_id, trip_version, order_version):
        trip, order = self.trips.get(trip_id), self.orders.get(order_id)
        if not (trip and order):
            return "NOT_FOUND"
        if not trip.content:
            return "TRIP_CHANGED"
        if order_id in trip.riders:
            return "OK"
        if not order.content:
            return "ORDER_TAKEN"
        if trip_version not in (None, trip.version):
            return "TRIP_CHANGED"
        if order_version not in (None, order.version):
            return "ORDER_CHANGED"
        trip.riders[order_id] = Rider(order.version, order.content)
        trip.advance("book")
        self.orders[order_id] = Order(order.version)
        return "OK"

    def cancel_booking(self, trip_id, order_id, trip_version, reopen):
        if answer := self._answer_without_rider(trip_id, order_id, "cancelled"):
            return answer
        trip = self.trips[trip_id]
        if trip_version not in (None, trip.version):
            return "TRIP_CHANGED"
        if trip.riders[order_id].is_on_board:
            return "RIDER_ON_BOARD"
        (self._reopen if reopen else self._close)(order_id, trip.riders.pop(order_id))
        trip.former_riders[order_id] = "cancelled"
        trip.advance("cancel_booking")
        return "OK"

    def cancel_trip(self, id, trip_version):
        if not (trip := self.trips.get(id)):
            return "NOT_FOUND"
        if trip.last_write == "cancel_trip":
            return "OK"
        if not trip.content or trip_version not in (None, trip.version):
            return "TRIP_CHANGED"
        self.trips[id] = Trip(trip.version + 1, last_write="cancel_trip")
        for order_id, rider in trip.riders.items():
            (self._close if rider.is_on_board else self._reopen)(order_id, rider)
        return "OK"

    def complete_stop(self, trip_id, order_id, trip_version, is_pickup, time_s):
        if answer := self._answer_without_rider(trip_id, order_id, "served"):
            return answer
        trip = self.trips[trip_id]
        rider = trip.riders[order_id]
        if is_pickup and rider.is_on_board:
            return "OK"
        if trip_version not in (None, trip.version):
            return "TRIP_CHANGED"
        if is_pickup:
            trip.riders[order_id] = rider._replace(is_on_board=True)
        elif rider.is_on_board:
            self._close(order_id, trip.riders.pop(order_id))
            trip.former_riders[order_id] = "served"
        else:
            return "NOT_ON_BOARD"
        trip.fix_s = max(trip.fix_s or 0, time_s)
        trip.advance("complete_stop")
        return "OK"

    def report_progress(self, id, time_s):
        if not ((trip := self.trips.get(id)) and trip.content):
            return "NOT_FOUND"
        if time_s < (trip.fix_s or 0):
            return "OLDER_FIX"
        trip.fix_s = time_s
        return "OK"

    def _answer_without_rider(self, trip_id, order_id, outcome):
        if not (trip := self.trips.get(trip_id)):
            return "NOT_FOUND"
        if not trip.content:
            return "TRIP_CHANGED"
        if order_id not in trip.riders:
            return "OK" if trip.former_riders.get(order_id) == outcome else "NOT_BOOKED"
        return None

    def _close(self, id, rider):
        self.orders[id] = Order(max(rider.version, self.orders[id].version))

    def _reopen(self, id, rider):
        version = max(rider.version, self.orders[id].version)
        self.orders[id] = Order(version and version + 1, rider.content, version > 0)


def explanations(models, answered, unanswered, contents):
    """Finds the states reached by each linearization of the calls that gives what was observed.

    `answered` pairs calls with their answers. An unanswered call may or may not have been applied.
    """
    found = []
    for before in models:
        for count in range(len(unanswered) + 1):
            for applied in combinations(unanswered, count):
                for steps in permutations([*answered, *((call, None) for call in applied)]):
                    model = before.copy()
                    answers_agree = all(
                        answer in (getattr(model, call.name)(*call.arguments), None)
                        for call, answer in steps
                    )
                    if answers_agree and model.contents() == contents and model not in found:
                        found.append(model)
    return found
