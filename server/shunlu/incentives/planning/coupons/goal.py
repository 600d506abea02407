"""A coupon plan's objective and constraints."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.tables import Column, ReadOptions, TableSource, read_file

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]

MAX_CITIES = 1_000
CITY = Column("city", "text", synonyms=("city_id",))


class Coded(NamedTuple):
    codes: Codes
    names: Sequence[str]


@dataclass(frozen=True)
class Goal:
    budget: float
    objective: Literal["orders", "gmv", "roi"] = "orders"
    least_spend: float = 0.0
    roi_floor: float = 0.0
    stock: Mapping[str, float] = field(default_factory=dict)
    """At most this many of a coupon may be handed out, redeemed or not."""
    city_budgets: Mapping[str, float] | None = None
    """The keys are the cities' names in lower case."""
    order_margin: float | None = None
    """It applies to users who have no margin of their own."""

    def __post_init__(self) -> None:
        amounts = {
            "--budget": self.budget,
            "--least-spend": self.least_spend,
            "--roi-floor": self.roi_floor,
            "--order-margin": self.order_margin or 0,
        }
        for flag, amount in amounts.items():
            if not 0 <= amount < math.inf:
                raise InvalidInput(
                    "BAD_SETTING", f"{amount:g} is not an amount of 0 or more.", flag
                )
        if self.least_spend > self.budget:
            raise InvalidInput("INFEASIBLE", "must not exceed --budget.", "--least-spend")
        if self.objective == "roi" and not self.least_spend:
            message = "roi needs --least-spend, or the best plan would be a single coupon."
            raise InvalidInput("BAD_SETTING", message, "--objective")

    @property
    def counts_returns(self) -> bool:
        return self.objective == "roi" or self.roi_floor > 0

    @property
    def counts_cities(self) -> bool:
        return self.city_budgets is not None

    def stock_of(self, coupons: Coded) -> Floats:
        """Returns each coupon's stock, which is infinite if it has no limit."""
        known = [name.casefold() for name in coupons.names]
        for name in self.stock:
            if name.casefold() not in known:
                message = f"{name!r} is not one of the coupons: {', '.join(coupons.names)[:300]}."
                raise InvalidInput("UNKNOWN_COUPON", message, "--stock")
        stock = {name.casefold(): count for name, count in self.stock.items()}
        return np.floor([stock.get(name, math.inf) for name in known])

    def budgets_of(self, cities: Coded) -> tuple[Coded, Floats]:
        """Returns the cities, with one code for all spellings of each, and their budgets."""
        budgets = {"": 0.0, **(self.city_budgets or {})}
        for name in cities.names:
            if name.casefold() not in budgets:
                message = f"{name!r} has no row. Give it a budget, or a blank for no limit."
                raise InvalidInput("UNKNOWN_CITY", message, "--city-budgets")
        places = {name: at for at, name in enumerate(budgets)}
        codes = np.array([places[name.casefold()] for name in cities.names], np.int32)
        spelt = {name.casefold(): name for name in reversed(cities.names)}
        names = [spelt.get(name, name) for name in budgets]
        return Coded(codes[cities.codes], names), np.array(list(budgets.values()))


def read_city_budgets(path: TableSource, reading: ReadOptions) -> dict[str, float]:
    """A bad row is an error, since setting it aside would lift a limit."""
    columns = [CITY, Column("budget", "number", required=False)]
    table = read_file(path, "budgets", columns, replace(reading, renames={}))
    if not table.has("budget"):
        raise InvalidInput("MISSING_COLUMN", f"{path} has no column budget.")
    if len(table) > MAX_CITIES:
        raise InvalidInput("TOO_LARGE", f"{path} has more than {MAX_CITIES:,} cities.")
    budgets: dict[str, float] = {}
    for row, (city, budget) in enumerate(
        zip(table.texts("city"), table.numbers("budget"), strict=True)
    ):
        at = f"{path}, row {table.row_numbers[row]}"
        if row in table.problems:
            raise InvalidInput(table.problems[row].reason, f"{at}: {table.problems[row]}")
        if budget < 0 or city.casefold() in budgets:
            why = "has a negative budget" if budget < 0 else "is listed twice"
            raise InvalidInput("BAD_VALUE", f"{at}: {city} {why}.")
        budgets[city.casefold()] = math.inf if math.isnan(budget) else float(budget)
    return budgets
