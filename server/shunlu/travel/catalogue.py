"""The items that can be recommended."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf, nan

import msgspec
import numpy as np

from shunlu.geo import Place
from shunlu.travel.actions import FACETS
from shunlu.travel.points import point_of
from shunlu_kernels.travel_history import ITEM, Point


class Item(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    place: Place | None = None
    category: str = ""
    destination: str = ""
    activity: str = ""
    price: float | None = None
    available: bool = True
    from_s: float | None = None
    until_s: float | None = None
    tags: tuple[str, ...] = ()

    @property
    def topics(self) -> tuple[str, str, str]:
        return self.category, self.destination, self.activity


class Catalogue:
    """The items, with arrays for the kernels. An item's row is its index in `items`."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self.rows = {item.id: row for row, item in enumerate(items)}
        if len(self.rows) < len(items):
            raise ValueError("two items have one id")
        self.codes: dict[tuple[str, str], int] = {}
        """Each pair of a facet and a topic has a code."""
        self.price_ranks = _price_ranks(items)
        self.records = np.array(list(map(self._record, items, self.price_ranks)), ITEM)
        self.closed = np.array([not item.available for item in items], np.bool_)
        self.centres = _centres(items)
        """A destination's centre is the median of its items' places."""

    def __len__(self) -> int:
        return len(self.items)

    def find(self, item_id: str) -> Item | None:
        row = self.rows.get(item_id)
        return None if row is None else self.items[row]

    def _record(self, item: Item, price_rank: float) -> tuple[float, ...]:
        codes = (
            self.codes.setdefault(topic, len(self.codes)) if topic[1] else -1
            for topic in zip(FACETS, item.topics, strict=True)
        )
        from_s = -inf if item.from_s is None else item.from_s
        until_s = inf if item.until_s is None else item.until_s
        return *point_of(item.place), *codes, price_rank, from_s, until_s


def _centres(items: Sequence[Item]) -> dict[str, Point]:
    points = defaultdict(list)
    for item in items:
        if item.place and item.destination:
            points[item.destination].append(point_of(item.place))
    return {name: tuple(np.median(each, axis=0).tolist()) for name, each in points.items()}


def _price_ranks(items: Sequence[Item]) -> list[float]:
    """Ranks prices within each category, since a cheap hotel costs more than any museum."""
    priced = defaultdict(list)
    for row, item in enumerate(items):
        if item.price is not None:
            priced[item.category].append(row)
    ranks = np.full(len(items), nan)
    for rows in priced.values():
        prices = np.array([items[row].price for row in rows])
        ordered = np.sort(prices)
        below, up_to = ordered.searchsorted(prices, "left"), ordered.searchsorted(prices, "right")
        ranks[rows] = (below + up_to) / (2 * len(rows))
    return list(ranks.tolist())
