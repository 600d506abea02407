"""The coupons that each user could get, read from a table or predicted by a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.audience import USER_ID, Audience, arm_numbers
from shunlu.incentives.planning.coupons.goal import CITY, Coded, Codes, Floats, Goal
from shunlu.incentives.uplift_model import UpliftModel
from shunlu.tables import Column, ReadOptions, Table, TableSource, read_file

COUPON = Column("coupon", "text", synonyms=("coupon_id", "offer", "arm"))
ORDER_VALUE = Column("order_value", "number", required=False)
_COLUMNS = (
    USER_ID,
    COUPON,
    Column("gain", "number", synonyms=("uplift",)),
    Column("cost", "number", required=False),
    Column("face_value", "number", required=False),
    Column("redemption", "number", required=False),
    ORDER_VALUE,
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
    cities: Coded | None = None
    gain_name: str = "Gain"
    rate_errors: Floats | None = None
    """Each coupon's average redemption rate has this relative standard error."""
    user_ids: Sequence[str] = ()
    """These are by user code. A table of options has none, since its own rows are written back."""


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
    order_value = _order_values(table, goal.counts_money)
    users, coupons = table.codes("user_id"), Coded(*table.coded("coupon"))
    gain = table.numbers("gain")
    pairs = users.astype(np.int64) * len(coupons.names) + coupons.codes
    _set_repeats_aside(table, pairs, gain, cost)
    table.require_some()
    cities = Coded(*table.coded("city")) if goal.counts_cities else None
    return table, Options(
        table.usable(), users, coupons, gain, cost, redemption, order_value, cities
    )


def options_of(
    audience: Audience, model: UpliftModel, face_values: Mapping[str, float], goal: Goal
) -> Options:
    """Builds an option for each row of the audience and each coupon that has a face value."""
    table, prediction = audience.table, audience.prediction
    arms = arm_numbers(model, list(face_values), "--coupon")
    if prediction.redemption is not None:
        redemption = prediction.redemption
    elif model.is_money:
        redemption = np.ones_like(prediction.uplift)
    else:
        redemption = (prediction.baseline[:, None] + prediction.uplift).clip(0, 1)
    redeemed = redemption[:, arms].astype(np.float64)
    order_value = None
    if model.is_money:  # Its gains are money already.
        order_value = np.ones(redeemed.size)
    elif (values := _order_values(table, goal.counts_money)) is not None:
        order_value = values.repeat(len(arms))

    def by_option(codes: Codes, names: Sequence[str]) -> Coded:
        return Coded(codes.repeat(len(arms)), names)

    if table.has("user_id"):
        users, user_ids = table.coded("user_id")
    else:
        users = np.arange(len(table), dtype=np.int32)
        user_ids = table.row_numbers.astype(str).tolist()
    return Options(
        table.usable().repeat(len(arms)),
        users.repeat(len(arms)),
        Coded(
            np.tile(np.arange(len(arms), dtype=np.int32), len(table)), [model.arms[a] for a in arms]
        ),
        prediction.uplift[:, arms].astype(np.float64).ravel(),
        (redeemed * list(face_values.values())).ravel(),
        redeemed.ravel(),
        order_value,
        by_option(*table.coded("city")) if goal.counts_cities else None,
        f"Gain in {model.outcome}",
        model.redemption_errors[arms],
        user_ids,
    )


def cost_note(model: UpliftModel) -> list[str]:
    if model.knows_redemption:
        return []
    when = "every time" if model.is_money else f"whenever the outcome {model.outcome!r} occurs"
    return [f"The model was trained without --redeemed, so a coupon counts as redeemed {when}."]


def _order_values(table: Table, is_needed: bool) -> Floats | None:
    """A blank order value rules its row out only if the goal counts money."""
    if not table.has("order_value"):
        return None
    if is_needed:
        return _amounts(table, "order_value")
    values = table.numbers("order_value")
    return values if (values[table.usable()] >= 0).all() else None


def _amounts(table: Table, name: str, most: float = np.inf) -> Floats:
    values = table.numbers(name)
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
