"""A simulated travel shop. Its users keep a weekly habit at home, and sometimes book a trip."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from shunlu.units import DAY_S

CITIES = {
    "beijing": (39.90, 116.40),
    "chengdu": (30.66, 104.07),
    "hangzhou": (30.27, 120.16),
    "harbin": (45.76, 126.64),
    "sanya": (18.25, 109.51),
    "xiamen": (24.48, 118.09),
}
CATEGORIES = ("hotel", "tour", "ticket", "restaurant")
ACTIVITIES = ("beach", "culture", "food", "hiking", "nightlife")
PAGE = 6
_ACTION_COLUMNS = ("user_id", "time", "action", "item_id", "destination", "start_time", "end_time")

Columns = dict[str, Any]
_Row = tuple[str, float, str, str, str, float, float]


class TravelShop:
    def __init__(self, items: int, seed: int = 0) -> None:
        self._random = random = np.random.default_rng(seed)
        self._cities = np.arange(items) % len(CITIES)
        self._activities = random.integers(len(ACTIVITIES), size=items)
        self._log_price, self._quality = random.normal(size=(2, items))
        categories = np.arange(items) // len(CITIES) % len(CATEGORIES)
        places = np.array([*CITIES.values()])[self._cities] + random.normal(0, 0.05, (items, 2))
        self.items: Columns = {
            "item_id": [f"item-{row}" for row in range(items)],
            "lat": places[:, 0].round(5),
            "lng": places[:, 1].round(5),
            "category": [CATEGORIES[each] for each in categories],
            "destination": np.array([*CITIES])[self._cities].tolist(),
            "activity": [ACTIVITIES[each] for each in self._activities],
            "price": (400 / (1 + categories) * np.exp(0.4 * self._log_price)).round(),
        }
        # The shop shows some items far more than others, and the better ones a little more.
        exposure = np.exp(0.5 * self._quality + 1.2 * random.normal(size=items))
        self._cumulative_exposure = [
            exposure[city :: len(CITIES)].cumsum() for city in range(len(CITIES))
        ]

    def actions(self, users: int, days: int, until_s: float) -> Columns:
        from_s = (until_s // DAY_S - days) * DAY_S
        histories = (self._history(f"user-{number}", from_s, days) for number in range(users))
        rows = sorted(
            (r for history in histories for r in history if r[1] < until_s), key=lambda r: r[1]
        )
        return {
            name: np.array(cells).round().astype("datetime64[s]") if "time" in name else list(cells)
            for name, cells in zip(_ACTION_COLUMNS, zip(*rows, strict=True), strict=True)
        }

    def _history(self, user_id: str, from_s: float, days: int) -> Iterator[_Row]:
        random, ids = self._random, self.items["item_id"]
        home, weekday = random.integers(len(CITIES)), random.integers(7)
        preference = random.integers(len(ACTIVITIES)), random.normal()
        regular_item = ids[self._shown(home)[0]]
        for day in range(days):
            time_s = from_s + (day + random.uniform(0.1, 0.5)) * DAY_S
            if day % 7 == weekday and random.random() < 0.8:
                yield user_id, time_s, "visit", regular_item, "", np.nan, np.nan
            elif random.random() < 0.1:
                yield from self._session(user_id, preference, random.integers(len(CITIES)), time_s)

    def _session(
        self, user_id: str, preference: tuple[Any, float], city: Any, time_s: float
    ) -> Iterator[_Row]:
        random, ids, undated = self._random, self.items["item_id"], ("", np.nan, np.nan)
        yield user_id, time_s, "search", "", [*CITIES][city], np.nan, np.nan
        for position, row in enumerate(self._shown(city), 1):
            yield user_id, time_s + 5, "view", ids[row], *undated
            affinity = 2 * (self._activities[row] == preference[0]) - abs(
                self._log_price[row] - preference[1]
            )
            value, at_s = 0.5 * affinity + 0.7 * self._quality[row], time_s + 60 * position
            if random.random() > expit(affinity - 1):
                continue
            yield user_id, at_s, "click", ids[row], *undated
            if reads := random.random() < 0.4:
                yield user_id, at_s + 10, "review", ids[row], *undated
            if carts := random.random() < expit(value + reads - 1.5):
                yield user_id, at_s + 20, "cart", ids[row], *undated
            if random.random() < expit(value + 2 * carts - 2.5):
                start_s = (time_s // DAY_S + random.integers(2, 20)) * DAY_S
                end_s = start_s + random.integers(1, 6) * DAY_S
                yield user_id, at_s + 30, "buy", ids[row], "", start_s, end_s

    def _shown(self, city: Any) -> list[int]:
        cumulative = self._cumulative_exposure[city]
        drawn = cumulative.searchsorted(cumulative[-1] * self._random.random(PAGE))
        return list(dict.fromkeys((drawn * len(CITIES) + city).tolist()))
