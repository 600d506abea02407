"""Defines orders and trips. proto/shunlu/v1/matching.proto explains each field that callers send.

They are stored under these field names, so a rename needs a migration. Times are Unix seconds.
"""

from datetime import date, time
from enum import StrEnum
from typing import ClassVar

import msgspec

from shunlu.geo import Line, Place

DEFAULT_SEATS = 3
MAX_VERSION = 2**64 - 1


class _Value(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Scene(StrEnum):
    ONE_OFF = "one_off"
    REGULAR = "regular"
    NEARBY = "nearby"
    CROSS_CITY = "cross_city"


class Window(_Value, frozen=True):
    earliest_s: float
    latest_s: float | None = None


class Recurrence(_Value, frozen=True):
    weekdays: tuple[int, ...]
    local_time: time
    time_zone: str
    window_s: int | None = None
    except_dates: tuple[date, ...] = ()
    last_date: date | None = None


class Person(_Value, frozen=True):
    id: str = ""
    blocked_ids: tuple[str, ...] = ()
    offered_tags: tuple[str, ...] = ()
    required_tags: tuple[str, ...] = ()


class ListedBy(_Value, frozen=True):
    """Names the search that led to a booking, under which the ride's events are recorded."""

    request_id: str
    item_id: str


ENDS = "pickup", "dropoff"


class Order(_Value, frozen=True):
    KIND: ClassVar[str] = "order"

    id: str
    pickup: Place
    dropoff: Place
    window: Window | None = None
    recurrence: Recurrence | None = None
    rider: Person = Person()
    seats: int = 1
    price_minor: int = 0
    arrive_by_s: float | None = None
    max_extra_ride_s: int | None = None
    dwell_s: int | None = None
    picked_up_s: float | None = None
    rides_alone: bool = False
    required_car_tags: tuple[str, ...] = ()
    version: int = 0
    promised_pickup_s: float | None = None
    listed_by: ListedBy | None = None
    booked_s: float | None = None
    """This is the time of a booking made under way. The car may have reached the pickup earlier."""
    max_walk_m: int = 0
    attributes: dict[str, str] = {}

    def door(self, is_pickup: bool) -> Place:
        return self.pickup if is_pickup else self.dropoff


class Stop(_Value, frozen=True):
    order_id: str
    is_pickup: bool
    place: Place | None = None
    walk_m: float | None = None

    def is_same(self, other: "Stop") -> bool:
        """Says whether both are the same end of one order, wherever the car stops for it."""
        return (self.order_id, self.is_pickup) == (other.order_id, other.is_pickup)


class Track(_Value, frozen=True, array_like=True):
    """The map-matched position of a car, from its latest fix and its previous track.

    It is stored by position, so a new field goes last. cpp/book/tracking.h explains each.
    """

    lat: float
    lng: float
    heading_deg: float | None
    heard_s: float
    at_stop_since_s: float | None
    setback_m: float
    is_held: bool
    is_off_road: bool


class Progress(_Value, frozen=True):
    place: Place
    time_s: float
    served: tuple[Place, ...] = ()
    track: Track | None = None
    """The server's map matching sets this. With None, only this fix and the route locate the car.
    """


class Route(_Value, frozen=True):
    line: Line
    duration_s: float | None = None


class FormerRider(_Value, frozen=True):
    """Records a rider who has left a trip, so that a retry can be told from a mistake."""

    order_id: str
    is_served: bool = False
    is_reopened: bool = False


class Trip(_Value, frozen=True):
    KIND: ClassVar[str] = "trip"

    id: str
    origin: Place
    destination: Place | None
    window: Window | None = None
    recurrence: Recurrence | None = None
    scene: Scene = Scene.ONE_OFF
    driver: Person = Person()
    seats: int = DEFAULT_SEATS
    max_detour_s: int | None = None
    max_approach_s: int | None = None
    stops: tuple[Stop, ...] = ()
    booked: tuple[Order, ...] = ()
    progress: Progress | None = None
    route: Route | None = None
    version: int = 0
    arrive_by_s: float | None = None
    watched: bool = False
    journey: int = 0
    """This number changes when the trip id is reused, so that earlier fixes do not count."""
    former_riders: tuple[FormerRider, ...] = ()
    dwell_ends_s: float = 0
    """The dwell of the last completed stop ends at this time. The car may leave earlier."""
    attributes: dict[str, str] = {}

    def rider(self, order_id: str) -> Order | None:
        return next((order for order in self.booked if order.id == order_id), None)


class Fix(_Value, frozen=True, array_like=True):
    """A trip's latest GPS fix. It is stored by position."""

    trip_id: str
    place: Place
    time_s: float
    track: Track | None

    @classmethod
    def of(cls, trip: Trip) -> "Fix":
        assert trip.progress
        return cls(trip.id, trip.progress.place, trip.progress.time_s, trip.progress.track)


class Ending(_Value, frozen=True):
    """Records how a trip ended, so that a retried call gets the same answer."""

    was_watched: bool = False
    is_cancelled: bool = False
    reopened_ids: tuple[str, ...] = ()
    unserved_ids: tuple[str, ...] = ()


Item = Order | Trip
