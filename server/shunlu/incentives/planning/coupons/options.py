"""The coupons that each user could get, read from a table or predicted by a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.out_of_fold import VALUE_NAMES
from shunlu.incentives.planning.audience import USER_ID, Audience, arm_numbers
from shunlu.incentives.planning.coupons.goal import CITY, Coded, Codes, Floats, Goal
from shunlu.incentives.uplift_model import UpliftModel
from shunlu.tables import Column, ReadOptions, Table, TableSource, read_file

COUPON = Column("coupon", "text", synonyms=("coupon_id", "offer", "arm"))
VALUE_COLUMNS = tuple(Column(name, "number", required=False) for name in VALUE_NAMES)
_COLUMNS = (
    USER_ID,
    COUPON,
    Column("gain", "number", synonyms=("uplift",)),
    Column("cost", "number", required=False),
    Column("face_value", "number", required=False),
    Column("redemption", "number", required=False),
    *VALUE_COLUMNS,
)


@dataclass(frozen=True)
class Options:
    """The arrays have an entry for each pair of a user and a coupon, in any order."""

    usable: NDArray[np.bool_]
    users: Codes
    coupons: Coded
    gain: Floats
    cost: Floats
    """The expected cost is the face value times the probability of redemption."""
    redemption: Floats | None = None
    order_value: Floats | None = None
    order_margin: Floats | None = None
    cities: Coded | None = None
    gain_name: str = "Gain"
    user_ids: Sequence[str] = ()
    """These are by user code. A table of options has none, since its own rows are written back."""

    def only(self, rows: NDArray[np.intp]) -> "Options":
        def of(values: Floats | None) -> Floats | None:
            return None if values is None else values[rows]

        return Options(
            self.usable[rows],
            self.users[rows],
            Coded(self.coupons.codes[rows], self.coupons.names),
            self.gain[rows],
            self.cost[rows],
            of(self.redemption),
            of(self.order_value),
            of(self.order_margin),
            self.cities and Coded(self.cities.codes[rows], self.cities.names),
        )

    @property
    def unit_return(self) -> Floats | None:
        """Returns what a unit of gain counts for against the spend. None stands for 1."""
        return self.order_value if self.order_margin is None else self.order_margin

    def unit_value(self, goal: Goal) -> Floats | None:
        """Returns what a unit of gain adds to the objective. None stands for 1."""
        return {"orders": None, "gmv": self.order_value, "roi": self.unit_return}[goal.objective]

    def value_name(self, goal: Goal) -> str:
        if (units := self.unit_value(goal)) is None:
            return self.gain_name
        return "Added margin" if units is self.order_margin else "Added GMV"


def read_options(path: TableSource, reading: ReadOptions, goal: Goal) -> tuple[Table, Options]:
    columns = [*_COLUMNS, replace(CITY, required=goal.counts_cities)]
    reading.check_renames(options=columns)
    table = read_file(path, "options", columns, reading)
    redemption = _amounts(table, "redemption", 1) if table.has("redemption") else None
    if table.has("cost"):
        cost = _amounts(table, "cost")
    elif redemption is not None and table.has("face_value"):
        cost = _amounts(table, "face_value") * redemption
    else:
        message = f"{path} has no column cost, nor both face_value and redemption."
        raise InvalidInput("MISSING_COLUMN", f"{message} Name yours with --column cost=NAME.")
    order_value, order_margin = _unit_values(table, goal)
    users, coupons = table.codes("user_id"), Coded(*table.coded("coupon"))
    gain = table.numbers("gain")
    pairs = users.astype(np.int64) * len(coupons.names) + coupons.codes
    _set_repeats_aside(table, pairs, gain, cost)
    table.require_some()
    cities = Coded(*table.coded("city")) if goal.counts_cities else None
    return table, Options(
        table.usable(), users, coupons, gain, cost, redemption, order_value, order_margin, cities
    )


def options_of(
    audience: Audience, model: UpliftModel, face_values: Mapping[str, float], goal: Goal
) -> Options:
    """Builds an option for each row of the audience and each coupon, in that order."""
    table, prediction = audience.table, audience.prediction
    arms = arm_numbers(model, list(face_values), "--coupon")
    if prediction.redemption is not None:
        redemption = prediction.redemption
    elif model.is_money:
        redemption = np.ones_like(prediction.uplift)
    else:
        redemption = (prediction.baseline[:, None] + prediction.uplift).clip(0, 1)
    order_value, order_margin = (None, None) if model.is_money else _unit_values(table, goal)
    table.require_some()
    if table.has("user_id"):
        user_ids = table.coded("user_id")
    else:
        user_ids = np.arange(len(table), dtype=np.int32), table.row_numbers.astype(str).tolist()
    options = options_by_user(
        prediction.uplift[:, arms],
        redemption[:, arms],
        {model.arms[arm]: value for arm, value in zip(arms, face_values.values(), strict=True)},
        order_value,
        order_margin,
        Coded(*table.coded("city")) if goal.counts_cities else None,
    )
    return replace(
        options,
        usable=table.usable().repeat(len(arms)),
        users=user_ids[0].repeat(len(arms)),
        gain_name=f"Gain in {model.outcome}",
        user_ids=user_ids[1],
    )


def options_by_user(
    uplift: NDArray[np.float32],
    redemption: NDArray[np.float32],
    face_values: Mapping[str, float],
    order_value: Floats | None,
    order_margin: Floats | None,
    cities: Coded | None,
) -> Options:
    """Every array has a row for each user, and the first two a column for each coupon."""
    count, width = uplift.shape
    redeemed = redemption.astype(np.float64)
    return Options(
        np.ones(uplift.size, bool),
        np.arange(count, dtype=np.int32).repeat(width),
        Coded(np.tile(np.arange(width, dtype=np.int32), count), list(face_values)),
        uplift.astype(np.float64).ravel(),
        (redeemed * list(face_values.values())).ravel(),
        redeemed.ravel(),
        None if order_value is None else order_value.repeat(width),
        None if order_margin is None else order_margin.repeat(width),
        cities and Coded(cities.codes.repeat(width), cities.names),
    )


def model_notes(model: UpliftModel) -> list[str]:
    """Says what the plan's costs and gains assume."""
    notes = []
    if model.manifest.parameters.get("outcome_cap"):
        notes.append(f"Training capped the outliers of {model.outcome}, and so does the gain.")
    if model.knows_redemption:
        return notes
    when = "every time" if model.is_money else f"whenever the outcome {model.outcome!r} occurs"
    return [
        *notes,
        f"The model was trained without --redeemed, so a coupon counts as redeemed {when}.",
    ]


def _unit_values(table: Table, goal: Goal) -> tuple[Floats | None, Floats | None]:
    """Returns an order's value and its margin. A blank rules its row out if the goal counts it."""
    has_margin = table.has("order_margin") or goal.order_margin is not None
    margins = table.numbers("order_margin") if has_margin else None
    if margins is not None and goal.order_margin is not None:
        margins[np.isnan(margins)] = goal.order_margin
    values = table.numbers("order_value") if table.has("order_value") else None
    if margins is not None and goal.counts_returns:
        _check_amounts(table, "order_margin", margins)
    if values is not None and (goal.objective == "gmv" or (goal.counts_returns and not has_margin)):
        _check_amounts(table, "order_value", values)

    def if_whole(amounts: Floats | None) -> Floats | None:
        return amounts if amounts is not None and (amounts[table.usable()] >= 0).all() else None

    return if_whole(values), if_whole(margins)


def _amounts(table: Table, name: str, most: float = np.inf) -> Floats:
    return _check_amounts(table, name, table.numbers(name), most)


def _check_amounts(table: Table, name: str, values: Floats, most: float = np.inf) -> Floats:
    table.set_aside(np.isnan(values), InvalidInput("MISSING_VALUE", "the value is missing.", name))
    table.set_aside(values < 0, InvalidInput("NEGATIVE_VALUE", "the value is negative.", name))
    table.set_aside(values > most, InvalidInput("BAD_VALUE", f"the value is above {most}.", name))
    return values


def _set_repeats_aside(table: Table, pairs: NDArray[np.int64], gain: Floats, cost: Floats) -> None:
    """Keeps the first of duplicates that agree, and none of those that disagree."""
    if np.diff(np.sort(pairs)).all():
        return
    rows = np.flatnonzero(table.usable())
    rows = rows[np.argsort(pairs[rows], kind="stable")]
    repeats = np.flatnonzero(np.diff(pairs[rows]) == 0)
    earlier, later = rows[repeats], rows[repeats + 1]
    differ = (gain[earlier] != gain[later]) | (cost[earlier] != cost[later])
    message = "another row has the same user and coupon, with a different gain or cost."
    table.set_aside(
        np.isin(pairs, pairs[later[differ]]), InvalidInput("CONFLICTING_OPTION", message)
    )
    message = "an earlier row has the same user and coupon."
    table.set_aside(
        np.bincount(later, minlength=len(table)) > 0, InvalidInput("DUPLICATE_OPTION", message)
    )
