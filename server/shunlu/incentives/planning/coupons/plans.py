"""Conversion of a plan to a table, and to the dictionary that is served."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.coupons.dictionary import HELD_OUT, NONE, Campaign, dictionary_of
from shunlu.incentives.planning.audience import USER_ID
from shunlu.incentives.planning.coupons.goal import Coded
from shunlu.incentives.planning.coupons.options import COUPON, Options
from shunlu.models.repository import Artifact
from shunlu.tables import Column, ReadOptions, Table, TableSource, read_file
from shunlu.tables.database import Values

if TYPE_CHECKING:
    from shunlu.incentives.planning.coupons.planner import Plan


def plan_columns(options: Options, rows: NDArray[np.intp], *, has_ids: bool) -> dict[str, Values]:
    def names(coded: Coded) -> list[str]:
        return [coded.names[code] for code in coded.codes[rows].tolist()]

    return {
        "user_id" if has_ids else "row": names(Coded(options.users, options.user_ids)),
        "coupon": names(options.coupons),
        "gain": options.gain[rows],
        "cost": options.cost[rows],
        **({} if options.redemption is None else {"redemption": options.redemption[rows]}),
        **({"city": names(options.cities)} if options.cities else {}),
    }


def plan_dictionary(campaign: Campaign, known: Options, plan: "Plan") -> Artifact:
    """Every user with a usable option in `known` is listed, with a coupon or without."""
    users = Coded(known.users, known.user_ids)
    given, redemption = np.full(len(users.names), NONE), np.zeros(len(users.names))
    given[users.codes[plan.rows]] = known.coupons.codes[plan.rows]
    given[users.codes[plan.held_out]] = HELD_OUT
    redemption[users.codes[plan.rows]] = plan.spend.probabilities
    return _dictionary(campaign, users, known.usable, given, known.coupons.names, redemption)


def read_dictionary(
    path: TableSource, reading: ReadOptions, campaign: Campaign, face_values: Mapping[str, float]
) -> tuple[Table, Artifact]:
    """A blank coupon marks a known user who gets none. Only a budget has `redemption` read."""
    columns = [USER_ID, replace(COUPON, required=False)]
    columns += [] if campaign.budget is None else [Column("redemption", "number", required=False)]
    reading.check_renames(plan=columns)
    table = read_file(path, "plan", columns, reading)
    if not table.has("coupon"):
        raise InvalidInput("MISSING_COLUMN", f"{path} has no column coupon.")
    users, coupons = Coded(*table.coded("user_id")), Coded(*table.coded("coupon"))
    given = np.full(len(users.names), NONE)
    given[users.codes] = coupons.codes
    conflicts = np.isin(users.codes, users.codes[given[users.codes] != coupons.codes])
    table.set_aside(
        conflicts,
        InvalidInput("CONFLICTING_USER", "this user's rows have different coupons.", "user_id"),
    )
    has_rates = campaign.budget is not None and table.has("redemption")
    redemption = _redemption(table, users) if has_rates else None
    table.require_some()
    if "" in coupons.names:
        given[given == coupons.names.index("")] = NONE
    if face_values or campaign.budget is not None:
        faces = _face_values(coupons.names, face_values)
        campaign = msgspec.structs.replace(campaign, face_values=faces)
    return table, _dictionary(campaign, users, table.usable(), given, coupons.names, redemption)


def _redemption(table: Table, users: Coded) -> NDArray[np.float64]:
    """Returns each user's highest probability. A blank counts as 1."""
    by_row, by_user = table.numbers("redemption"), np.zeros(len(users.names))
    why = InvalidInput("BAD_VALUE", "is not a probability from 0 to 1.", "redemption")
    table.set_aside((by_row < 0) | (by_row > 1), why)
    usable = table.usable()
    np.maximum.at(by_user, users.codes[usable], np.nan_to_num(by_row[usable], nan=1))
    return by_user


def _face_values(coupons: Sequence[str], face_values: Mapping[str, float]) -> list[float]:
    known = {"": 0.0} | {name.casefold(): float(value) for name, value in face_values.items()}
    for name in coupons:
        if name.casefold() not in known:
            message = f"the table's coupon {name[:80]!r} has no face value. Give it as NAME=VALUE."
            raise InvalidInput("BAD_SETTING", message, "--coupon")
    return [known[name.casefold()] for name in coupons]


def _dictionary(
    campaign: Campaign,
    users: Coded,
    usable: NDArray[np.bool_],
    given: NDArray[np.int64],
    coupons: Sequence[str],
    redemption: NDArray[np.float64] | None = None,
) -> Artifact:
    known = np.flatnonzero(np.bincount(users.codes[usable]))
    ids = [users.names[code] for code in known.tolist()]
    campaign = msgspec.structs.replace(campaign, coupons=list(coupons))
    return dictionary_of(
        campaign, ids, given[known], None if redemption is None else redemption[known]
    )
