"""The C++ core. Times are Unix seconds, and the headers in cpp/ explain each type.

A keyword costs pybind11 about 0.15 microseconds. So on the path of a search, arguments whose types
tell them apart go by position, and those that could be swapped unnoticed are keyword-only.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any, ClassVar, Self, TypeAlias, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

_Point: TypeAlias = tuple[float, float, float]
# (lat, lng, heading_deg), with NaN for no heading.
_StopPlace: TypeAlias = tuple[float, float, float]
_Floats: TypeAlias = NDArray[np.float64]
_Floats32: TypeAlias = NDArray[np.float32]
_Positions: TypeAlias = NDArray[np.int64]
_Result = TypeVar("_Result")
_Track: TypeAlias = tuple[Any, ...]

MAX_STOPS: int
SAME_STOP_M: float
REASONS: list[str]
STAGES: list[str]
MEASURES: list[str]
CHANNELS: list[str]
COARSE_UNITS: int
COARSE_CUTS: int
EMBEDDING_SIZE: int

def build_map(
    shape_starts: NDArray[np.uint64],
    lat_lng: _Floats,
    may_stop: NDArray[np.bool_],
    start_junction: NDArray[np.uint32],
    speed_kmh: NDArray[np.float32],
    end_delay_s: NDArray[np.float32],
    ends_only: NDArray[np.bool_],
    turn_factor: NDArray[np.float32],
    forbidden_starts: NDArray[np.uint64],
    forbidden: NDArray[np.uint32],
) -> dict[str, NDArray[np.uint8]]: ...

class Cost:
    def __init__(self, duration_s: float, distance_m: float) -> None: ...
    def __add__(self, other: Cost) -> Cost: ...
    reachable: bool
    duration_s: float
    distance_m: float
    measured_share: float
    """This much of the duration is driven at live speeds, which no hour's factor changes."""

class SnappedPoint:
    def __init__(self, lat: float, lng: float, /) -> None:
        """Makes a point on no road, for matching without a map."""
    off_road_m: float
    has_heading: bool
    point: _Point
    lat_lng: tuple[float, float]

class SnapTo(Enum):
    ANY_ROAD = 0
    STOP = 1
    PREFER_STOP = 2
    MEETING_POINT = 3

class Map:
    top_speed_mps: float
    def __init__(
        self, arrays: Mapping[str, NDArray[Any]], is_main: NDArray[np.bool_], /
    ) -> None: ...
    def snap(
        self,
        lat: float,
        lng: float,
        heading_deg: float | None,
        radius_m: float,
        to: SnapTo = SnapTo.ANY_ROAD,
        /,
    ) -> SnappedPoint | None: ...
    def with_changes(
        self,
        segments: NDArray[np.uint32],
        measurements: _Floats,
        closed_turns: NDArray[np.uint32],
        live_factor: float,
    ) -> Map:
        """Returns the map on other weights.

        A segment's measurement is a row of (share, duration_s, turn_scale).
        """
    def reweighted(self, point: SnappedPoint, radius_m: float, /) -> SnappedPoint | None:
        """Moves a point of the map's own weights to these, unless no road near it is open."""
    def cost(self, start: SnappedPoint, end: SnappedPoint, /) -> Cost: ...
    def shape(self, start: SnappedPoint, end: SnappedPoint, /) -> _Floats:
        """Returns the route as rows of (lat, lng)."""
    def timed_shape(self, start: SnappedPoint, end: SnappedPoint, /) -> _Floats:
        """Returns the same rows, each with the seconds up to it at a traffic factor of 1."""
    def steps(self, start: SnappedPoint, end: SnappedPoint, /) -> tuple[_Positions, _Floats]:
        """Returns the route's segments, and the seconds spent on each."""
    def table(self, starts: Sequence[SnappedPoint], ends: Sequence[SnappedPoint], /) -> _Floats:
        """Returns rows of (duration_s, distance_m, measured_share), with NaN for no route."""
    def drivable(self) -> NDArray[np.bool_]:
        """Returns whether each segment is drivable."""

class WalkingNetwork:
    def __init__(self, arrays: Mapping[str, NDArray[Any]], map: Map, /) -> None: ...

class MeetingPoints:
    @property
    def points(self) -> list[tuple[float, float, float]]:
        """Lists (lat, lng, walk_m), from the shortest walk up."""

def build_walking_network(
    map: Map,
    links: NDArray[np.uint32],
    node_of_point: NDArray[np.int32],
    lat_lng: _Floats,
    clear_dm: NDArray[np.uint8],
) -> dict[str, NDArray[np.uint8]]: ...
def set_walking_network(map: Map, network: WalkingNetwork, /) -> None: ...
def meeting_points(
    map: Map,
    door: tuple[float, float],
    other_door: tuple[float, float],
    max_walk_m: float,
    radius_m: float,
    spacing_m: float = 0.0,
) -> MeetingPoints | None:
    """Returns None if the map has no walkable way within the radius."""

def booked_walk_m(
    map: Map, door: tuple[float, float], stop: SnappedPoint, radius_m: float
) -> float:
    """If the map has no such walk, it is the straight line."""

def walk_m(
    map: Map,
    door: tuple[float, float],
    stop: SnappedPoint,
    within_m: float,
    radius_m: float,
    from_stop: bool = False,
) -> float | None:
    """Searches from the door, or from the stop as for a trip's booked stops. Both agree."""

def walk_shape(
    map: Map, door: tuple[float, float], stop: SnappedPoint, within_m: float, radius_m: float
) -> _Floats:
    """Returns the path as rows of (lat, lng), and no rows if there is none."""

class HourFactors:
    OFFSETS_FROM_S: ClassVar[int]
    OFFSETS_UNTIL_S: ClassVar[int]
    @overload
    def __init__(self, constant: float, /) -> None: ...
    @overload
    def __init__(self, week: Sequence[float], utc_offsets: Sequence[tuple[int, int]], /) -> None:
        """`utc_offsets` are those of `zones.utc_offsets`, between the two times above."""
    def with_live_factor(self, factor: float, /) -> HourFactors: ...
    def at(self, time_s: float, /) -> float: ...
    def drive_s(self, departure_s: float, map_s: float, measured_share: float, /) -> float: ...

class Tracker:
    """Map-matches a car that drives from `start` to `end`. A track is `items.Track` as a tuple."""

    def __init__(self, map: Map = ..., snap_radius_m: float = ...) -> None:
        """Takes both arguments, or neither where there is no map."""
    def match(
        self,
        start: SnappedPoint,
        end: SnappedPoint | None,
        lat: float,
        lng: float,
        heading_deg: float | None,
        time_s: float,
        previous: _Track | None,
        /,
    ) -> _Track: ...
    def at_start(self, start: SnappedPoint, time_s: float, previous: _Track | None) -> _Track: ...
    def position(
        self, start: SnappedPoint, end: SnappedPoint | None, track: _Track
    ) -> tuple[SnappedPoint, float] | None:
        """Returns the car's point and since when it has stood at `end`, or None if off this map."""
    def moved(
        self,
        before: Trip,
        passed: SnappedPoint,
        track: _Track,
        time_s: float,
        start_cell: int,
    ) -> Trip | None: ...

class Person:
    def __init__(
        self,
        id: str,
        *,
        blocked_ids: Sequence[str] = ...,
        offered_tags: Sequence[str] = ...,
        required_tags: Sequence[str] = ...,
        required_car_tags: Sequence[str] = ...,
    ) -> None: ...

def facing(map: Map, stop: SnappedPoint, fixed: _StopPlace) -> SnappedPoint:
    """Turns a stop on a main road the way that a booking has fixed, if that is at this stop."""

def choose_directions(
    map: Map, places: Sequence[SnappedPoint], stop_count: int
) -> list[SnappedPoint]:
    """Turns the other stops, which follow the first place, so that the drive is fastest."""

class CandidateStops:
    @staticmethod
    def with_walks(
        map: Map,
        doors: Sequence[SnappedPoint],
        has_door: Sequence[bool],
        places: Sequence[_StopPlace],
        meeting_points: Sequence[MeetingPoints | None],
        *,
        speed_mps: float,
        weight_s_per_m: float,
    ) -> CandidateStops | None:
        """Each sequence has the pickup's and then the drop-off's. Returns None if each end has
        only its door.
        """
    def stops(self, is_pickup: bool, /) -> list[tuple[_StopPlace, float]]:
        """Returns an end's candidates, each with its walk in metres."""

class PlacedRide(Sequence[SnappedPoint]):
    """An order's two doors on the roads, with the drive between them and its candidate stops."""

    def __init__(
        self,
        pickup: SnappedPoint,
        dropoff: SnappedPoint,
        direct: Cost,
        candidates: CandidateStops | None,
        /,
    ) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, end: int, /) -> SnappedPoint: ...  # type: ignore[override]
    def summary(self) -> tuple[float, float, float, float, float]:
        """Returns each door's latitude and longitude, and the drive's metres."""

def place_ride(
    map: Map, doors: tuple[_StopPlace, _StopPlace], snap_radius_m: float
) -> PlacedRide | None:
    """Returns None if a door is off the roads, or no road joins the two."""

class RidePlacer:
    """Calls `place_ride` for many. A thread of its own works ahead through a long list."""

    def __init__(
        self, map: Map, doors: Sequence[tuple[_StopPlace, _StopPlace]], snap_radius_m: float, /
    ) -> None: ...
    def take(self, index: int, /) -> PlacedRide | None:
        """Returns None if a door is off the roads, or if no road joins the two."""

# From when and until when the rider is ready, and then the same of any promise.
_PickupTimes = tuple[float, float, float, float]

# The bytes of each `Attributes::Entry` of cpp/book/attributes.h, and the text for the logs.
_PackedAttributes = tuple[bytes, bytes]

def make_order(
    map: Map | None,
    ride: PlacedRide,
    id: str,
    cells: tuple[int, int],
    owner_key: int,
    attributes: _PackedAttributes | None,
    rider: Person | str,
    day_suffix: str,
    pickup_times: _PickupTimes,
    opens_s: float,
    arrive_by_s: float,
    dwell_s: float,
    max_extra_ride_s: float | None,
    picked_up_s: float | None,
    seats: int,
    price_minor: int,
    rides_alone: bool,
) -> Order: ...

class Order:
    candidates: CandidateStops | None
    earliest_s: float
    latest_s: float
    @property
    def last_pickup_s(self) -> float: ...

class Limits:
    def __init__(
        self,
        *,
        max_wait_s: float,
        detour_share: float,
        min_detour_s: float,
        extra_ride_share: float,
        extra_ride_base_s: float,
        min_ride_m: float,
        max_ride_m: float,
        max_silence_s: float,
    ) -> None: ...

class BookedWalk:
    def __init__(
        self, distance_m: float, speed_mps: float, door: _StopPlace, pickup_times: _PickupTimes
    ) -> None: ...

class Stop:
    def __init__(self, rider: int, is_pickup: bool, walk: BookedWalk | None, /) -> None: ...

def make_trip(
    map: Map | None,
    id: str,
    cells: tuple[int, int],
    owner_key: int,
    attributes: _PackedAttributes | None,
    places: Sequence[SnappedPoint],
    legs: Sequence[Cost],
    stops: Sequence[Stop],
    booked: Sequence[Order],
    limits: Limits,
    driver: Person | str,
    route: _Floats | tuple[()],
    stations: Sequence[Sequence[float]],
    hour_factors: HourFactors,
    solo: Cost,
    driven: Cost,
    is_regular: bool,
    is_under_way: bool,
    earliest_s: float,
    latest_s: float,
    opens_s: float,
    max_detour_s: float,
    max_approach_s: float,
    seats: int,
    arrive_by_s: float,
    heard_s: float,
    at_stop_since_s: float,
    window_ends_s: float,
    served_dwell_s: float,
) -> Trip: ...

class Trip:
    def reweighted(self, map: Map, snap_radius_m: float, /) -> Trip: ...
    def farthest_drive_m(self, speed_mps: float, /) -> float: ...
    def is_open(self, now_s: float) -> bool: ...
    places: list[SnappedPoint]
    stop_places: list[tuple[_StopPlace, float]]
    """Each comes with its rider's walk in metres."""
    passed: list[SnappedPoint]
    cut_off: bool
    """A closure keeps the car from one of its places."""
    points: _Floats
    route: _Floats
    stations: list[list[float]]
    earliest_s: float
    latest_s: float
    closes_s: float
    has_destination: bool
    spare_map_s: float
    expires_s: float

class Obstacle:
    reason: str
    figure: float
    limit: float
    order_id: str
    other_order_id: str
    tag: str

class FeasibleMatches:
    rows: NDArray[np.void]
    """Each record has the fields of `Match` in cpp/book/match.h."""
    rejected: list[int]
    """This counts the rejected items for each of REASONS."""
    stage_s: list[float]
    """These are the seconds spent in each of STAGES."""
    def __len__(self) -> int: ...
    def ids(self) -> list[str]: ...

class Search:
    """It runs only once it is asked to, alone or in a batch."""

    def run(self) -> FeasibleMatches: ...

class Itinerary:
    def __init__(self, trip: Trip, now_s: float, /) -> None: ...
    departure_s: float
    arrival_s: float
    detour_s: float
    stop_times_s: list[float]
    legs: list[tuple[float, float, float]]
    """Each is (starts_s, duration_s, distance_m)."""
    def silence(self) -> list[Obstacle]: ...
    def broken_limits(self) -> list[Obstacle]: ...

def broken_limits(trips: Sequence[Trip | None], now_s: float) -> list[list[Obstacle]]: ...
def encode_progress(
    ids: Sequence[str], trips: Sequence[Trip | None], extras: Sequence[bytes], now_s: float
) -> bytes: ...

class Pairs:
    def __init__(
        self,
        trips: Sequence[Trip],
        orders: Sequence[Order],
        now_s: float,
        offered: Sequence[_StopPlace | None],
        /,
    ) -> None: ...
    is_measured: bool
    def geometry(self) -> tuple[_Floats, _Floats, _Positions, _Floats]:
        """Returns the geometry of the next pairs for `estimate` to measure."""
    def route(self, trip: Trip, map: Map, snap_radius_m: float, /) -> None: ...
    def estimate(self, metres: _Floats, speed_mps: float, /) -> None: ...
    def search(self, now_s: float, /) -> Search: ...
    def obstacles(self, now_s: float, /) -> list[Obstacle]: ...

class DeadlineExceeded(Exception): ...

class Deadline:
    def __init__(self, budget_s: float) -> None: ...
    def cancel(self) -> None: ...
    def run(self, work: Callable[[], _Result], /) -> _Result:
        """A search inside `work` raises DeadlineExceeded once this deadline has passed."""

def check_deadline(ahead_s: float) -> None: ...
def renew_budget() -> None:
    """Gives the next request of a batch at least the deadline's budget, in elapsed time."""

def trim_heap() -> None:
    """Gives freed memory back to the system, where the C library would keep it."""

class WireCount:
    is_malformed: bool
    too_many_entries: str | None
    too_many_messages: str | None
    piece_ends: list[int]

class WireField:
    def __init__(
        self,
        name: str,
        number: int,
        is_repeated: bool,
        is_message: bool,
        packed_bytes: int,
        fields: Sequence[WireField],
    ) -> None: ...
    def count(
        self, raw: bytes, max_entries: int, max_messages: int, piece_bytes: int
    ) -> WireCount: ...

class _Book:
    @overload
    def __init__(self, map: Map | None) -> None: ...
    @overload
    def __init__(self, source: Self, map: Map, snap_radius_m: float) -> None:
        """Makes a book that holds the source's items on other weights."""
    def follow(self, id: str, /) -> None: ...
    def cover(self, from_s: float, until_s: float, /) -> None: ...
    def remove(self, id: str, /) -> None: ...
    def expire(self, now_s: float, /) -> None: ...
    def __len__(self) -> int: ...
    def __contains__(self, id: str, /) -> bool: ...

class OrderBook(_Book):
    def put(
        self, id: str, days: Sequence[Order], pickup_cell: int, dropoff_cell: int, /
    ) -> None: ...
    @staticmethod
    def search(books: Sequence[OrderBook], days: Sequence[Trip], now_s: float, /) -> Search: ...
    def recall(
        self,
        days: Sequence[Trip],
        covered: NDArray[np.bool_],
        top_speed_mps: float,
        now_s: float,
        /,
    ) -> Pairs: ...

class TripBook(_Book):
    def put(
        self, id: str, days: Sequence[Trip], ban_sets: Sequence[int], top_speed_mps: float, /
    ) -> None: ...
    def search(
        self,
        selections: Sequence[tuple[TripBook, int, float, float]],
        days: Sequence[Order],
        now_s: float,
        /,
    ) -> Search:
        """A selection is a book, a ban set, and the departures from one time and before another."""
    def recall(self, days: Sequence[Order], now_s: float, /) -> Pairs: ...

MAX_PAIRS: int

class TooManyPairs(Exception): ...

class NewRider:
    """Each pair has the pickup's and then the drop-off's."""

    order_id: str
    """That of a regular order has its day."""
    indices: list[int]
    points: list[_StopPlace]
    walks_m: list[float]
    detour_s: float
    detour_m: float
    promised_pickup_s: float | None

class Assignment:
    trips: list[tuple[int, list[NewRider]]]
    """Each trip that takes new riders has its position, and those in the order of insertion."""
    in_turn_count: int
    upper_bound: int
    pair_count: int
    step_count: int
    has_tried_all: bool

class OrderSelection:
    def __init__(
        self,
        book: OrderBook,
        ids: Sequence[str] | None,
        from_s: float,
        until_s: float,
        now_s: float,
    ) -> None: ...
    missing_ids: list[str]
    def may_be_in_time_for(self, trip: Trip) -> bool: ...

class AssignmentProblem:
    """Trips go by their positions, and orders by numbers from 0."""

    def __init__(self, trips: Sequence[Trip], orders: OrderSelection) -> None: ...
    order_count: int
    def order_id(self, order: int) -> str: ...
    def numbers(self, trip: int, rows: NDArray[np.void]) -> NDArray[np.uint32]:
        """Returns the orders of the ranked matches of that trip's search."""
    def prepare(self, snap_radius_m: float, max_label_bytes: int, threads: int) -> None: ...
    def search(self, trip: int) -> Search: ...
    def assign(
        self,
        *,
        start_limit_s: float,
        limit_s: float,
        steps: int | None,
        seed: int,
        threads: int,
        max_tree_bytes: int,
        max_shift_s: float,
    ) -> Assignment: ...

class Offer:
    def __init__(
        self, order: Order, stops: Sequence[_StopPlace | None], is_promised: bool
    ) -> None: ...

class Rechecked:
    outcomes: list[NewRider | list[Obstacle]]
    added_s: float

def recheck(
    trip: Trip, offers: Sequence[Offer], now_s: float, max_shift_s: float, snap_radius_m: float
) -> Rechecked: ...
def order_type_codes(
    price_minor: Any, approach_m: Any, onward_m: Any, overlap: Any, price_step_minor: float, /
) -> _Positions: ...

ON_THE_WAY_SLOPES: dict[str, float]

def on_the_way_scores(features: _Floats32, /) -> _Floats32: ...
def nearest_scores(features: _Floats32, /) -> _Floats32: ...

class ProfileIndex:
    def __init__(
        self, *, users: NDArray[np.uint64], known_s: _Floats, values: _Floats32, width: int
    ) -> None: ...
    def at(self, users: NDArray[np.uint64], times_s: _Floats, /) -> _Floats32:
        """Returns each user's last row from before their time, or one of NaN."""

class CategoryCodes:
    def __init__(self, codes_by_hash: Sequence[tuple[int, float]], /) -> None: ...

class AttributeColumn:
    def __init__(self, *, column: int, key: int, codes: CategoryCodes | None) -> None: ...

class ProfileColumns:
    def __init__(
        self, *, profiles: ProfileIndex, fields_and_columns: Sequence[tuple[int, int]]
    ) -> None: ...

class ItemFeatures:
    def __init__(
        self,
        *,
        attributes: Sequence[AttributeColumn],
        profiles: Sequence[ProfileColumns],
        width: int,
    ) -> None: ...

class FeatureCheck:
    def __init__(self, *, column: int, is_expected: bool, low: float, high: float) -> None: ...

class CoarseTerm:
    def __init__(
        self,
        *,
        column: int,
        is_category: bool,
        cuts: Sequence[float],
        low: float,
        high: float,
        slope: Sequence[float],
        table: _Floats32,
    ) -> None: ...

class CoarseRanker:
    def __init__(
        self,
        *,
        weights: _Floats32,
        imputed: _Floats32,
        bias: Sequence[float],
        output: Sequence[float],
        requester_terms: Sequence[CoarseTerm],
        item_terms: Sequence[CoarseTerm],
        item_features: ItemFeatures | None,
    ) -> None: ...

class OrderTypeEmbeddings:
    def __init__(
        self, codes: _Positions, embeddings: _Floats32, price_step_minor: float, /
    ) -> None: ...

class SimilarityRule:
    def __init__(self, *, distance_m: float, time_s: float, keep: float) -> None: ...

class ExposureRule:
    def __init__(self, *, viewers_column: int, min_viewers: float, keep: float) -> None: ...

class ShortlistConfig:
    def __init__(
        self,
        *,
        size: int,
        quotas: Sequence[int],
        coarse: CoarseRanker,
        order_types: OrderTypeEmbeddings | None,
        item_features: ItemFeatures | None,
        checks: Sequence[FeatureCheck],
    ) -> None: ...

class SortBy(Enum):
    DETOUR = 0
    PRICE = 1
    PICKUP_TIME = 2
    APPROACH = 3

class MatchFilter:
    def __init__(
        self,
        *,
        min_price_minor: int | None = None,
        max_detour_s: float | None = None,
        earliest_pickup_s: float | None = None,
        latest_pickup_s: float | None = None,
        exclude_ids: Sequence[str] = ...,
    ) -> None: ...

class Shortlist:
    """The matches that the fine ranker scores."""

    feasible_count: int
    """This counts the feasible matches that pass the filter, and `filtered_count` the others."""
    filtered_count: int
    rejected: list[int]
    faults: tuple[list[int], list[int]] | None
    """These are the positions of the checks that found a feature missing, and out of range."""
    def __len__(self) -> int: ...
    def ids(self) -> list[str]: ...
    def attribute_texts(self, rows: NDArray[np.void], /) -> list[str]:
        """Returns those of the listed `rows` and then the sample's, or none if all are empty."""
    def owner_keys(self) -> list[int]:
        """Returns the `user_key` of each item's rider or driver, or 0 where there is no id."""
    def sample(self) -> _Floats32:
        """Returns the features of some feasible matches. It is empty if all can be listed."""
    def plan(self, place: int, /) -> tuple[Map, list[SnappedPoint], bool]:
        """Returns a match's map, its plan's places, and whether the last is a destination."""

def make_shortlists(
    requests: Sequence[
        tuple[
            Search,
            MatchFilter | None,
            SortBy | None,
            ShortlistConfig,
            int,
            Sequence[float],
            float,
            Sequence[tuple[int, float]],
            Sequence[float] | None,
        ]
    ],
    feature_count: int,
    /,
) -> tuple[list[Shortlist | None], _Floats32, _Positions, _Positions, list[float]]:
    """Runs each `ShortlistRequest` of cpp/ranking/shortlist.h. One beyond its budget gets None.

    The arrays have a row for each place on each shortlist: its features, which are MEASURES and
    then the shared ones, its id as a Window's key, and the H3 cell in which it starts. Last come
    the seconds of each of STAGES.
    """

def rerank_all(
    shortlists: Sequence[tuple[Shortlist, Sequence[tuple[NDArray[np.bool_], float]]]],
    features: _Floats32,
    scores: _Floats32,
    overexposed: ExposureRule,
    alike: SimilarityRule,
    /,
) -> list[tuple[list[str], NDArray[np.void], _Floats32]]:
    """Returns each one's final ids, their records (cpp/ranking/ranked.h) and their features.

    Each shortlist comes with its other demotions: the places that each applies to, and its `keep`.
    """

def encode_matches(
    rows: NDArray[np.void],
    ids: Sequence[str],
    lists_orders: bool,
    requester_id: str,
    demotion_names: Sequence[str],
    estimated: bool,
) -> bytes: ...
def encode_result(response: bytes, /) -> bytes:
    """Wraps an encoded response as the only result of a batch's response."""

class Window:
    def __init__(self, minutes: int, /) -> None: ...
    def add(
        self,
        sightings: Sequence[tuple[str | int, str, float, tuple[float, float] | None]],
        arrived_s: float,
        /,
    ) -> None: ...
    def read(
        self,
        keys: list[str] | _Positions,
        now_s: float,
        matrix: _Floats32,
        column: int,
        width: int,
        /,
    ) -> None:
        """Fills in `width` columns of each key's row: the count, and then the means."""
    def forget(self, now_s: float, /) -> bool: ...
