"""Conversion of a plan to a table, and to the dictionary that is served."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.coupons.dictionary import Campaign, dictionary_of
from shunlu.incentives.planning.audience import USER_ID
from shunlu.incentives.planning.coupons.goal import Coded
from shunlu.incentives.planning.coupons.options import COUPON, Options
from shunlu.models.repository import Artifact
from shunlu.tables import ReadOptions, Table, TableSource, read_file
from shunlu.tables.database import Values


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


def plan_dictionary(campaign: Campaign, options: Options, rows: NDArray[np.intp]) -> Artifact:
    users = Coded(options.users, options.user_ids)
    given = np.full(len(users.names), -1)
    given[users.codes[rows]] = options.coupons.codes[rows]
    return _dictionary(campaign, users, options.usable, given, options.coupons.names)


def read_dictionary(
    path: TableSource, reading: ReadOptions, campaign: Campaign
) -> tuple[Table, Artifact]:
    """A blank coupon marks a known user who gets none."""
    columns = [USER_ID, replace(COUPON, required=False)]
    reading.check_renames(plan=columns)
    table = read_file(path, "plan", columns, reading)
    if not table.has("coupon"):
        raise InvalidInput("MISSING_COLUMN", f"{path} has no column coupon.")
    users, coupons = Coded(*table.coded("user_id")), Coded(*table.coded("coupon"))
    given = np.full(len(users.names), -1)
    given[users.codes] = coupons.codes
    conflicts = np.isin(users.codes, users.codes[given[users.codes] != coupons.codes])
    table.set_aside(
        conflicts,
        InvalidInput("CONFLICTING_USER", "this user's rows have different coupons.", "user_id"),
    )
    table.require_some()
    if "" in coupons.names:
        given[given == coupons.names.index("")] = -1
    return table, _dictionary(campaign, users, table.usable(), given, coupons.names)


def _dictionary(
    campaign: Campaign,
    users: Coded,
    usable: NDArray[np.bool_],
    given: NDArray[np.int64],
    coupons: Sequence[str],
) -> Artifact:
    known = np.flatnonzero(np.bincount(users.codes[usable]))
    ids = [users.names[code] for code in known.tolist()]
    return dictionary_of(
        msgspec.structs.replace(campaign, coupons=list(coupons)), ids, given[known]
    )
