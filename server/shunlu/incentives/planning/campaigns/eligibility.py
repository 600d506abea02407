"""The rules that exclude users from a campaign."""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput
from shunlu.incentives.planning.audience import USER_ID
from shunlu.incentives.planning.campaigns.design import neighbours, read_design
from shunlu.incentives.planning.campaigns.orders import SEGMENTS
from shunlu.tables import Column, ReadOptions, TableSource, read_file
from shunlu.tables.columns import bare

CONTACT_COLUMNS = (USER_ID, Column("sent_at", "time", synonyms=("send_time", "time", "date")))

Exclusion = tuple[str, Collection[str]]  # A reason, and the users whom it excludes.


def opted_out(path: TableSource, reading: ReadOptions, user_ids: Sequence[str]) -> list[Exclusion]:
    """Errs towards not sending: faulty rows count, as do ids that a spreadsheet changed."""
    listed = set(read_file(path, "opt_out", [USER_ID], reading).texts("user_id"))
    unknown = {_normalised(id): id for id in sorted(listed.difference(user_ids, [""]))}
    alike = [id for id in user_ids if _normalised(id) in unknown] if unknown else []
    exclusions: list[Exclusion] = [("opted out", listed)]
    if alike:
        example = f"{unknown[_normalised(alike[0])]!r} for {alike[0]!r}"
        exclusions.append((f"seem to have opted out: {path.name} has {example}", set(alike)))
    return exclusions


def contacted(
    path: TableSource, reading: ReadOptions, time_s: float, cooling_off_s: float
) -> Exclusion:
    """A contact whose time cannot be read counts as recent."""
    table = read_file(path, "contacted", CONTACT_COLUMNS, reading)
    is_old = np.abs(table.numbers("sent_at") - time_s) >= cooling_off_s
    ids = set(compress(table.texts("user_id"), ~is_old))
    return f"are cooling off after a contact in {path.name}", ids


def in_other_campaigns(folder: Path, time_s: float, cooling_off_s: float) -> Iterator[Exclusion]:
    """Excludes their holdouts too, since a send would contaminate the comparison."""
    for other in neighbours(folder, time_s, cooling_off_s):
        yield f"are cooling off after the campaign {other.name}", set(read_design(other).user_ids)


def outside(wanted: Sequence[str], user_ids: Sequence[str], found: NDArray[np.str_]) -> Exclusion:
    """`found` is each user's segment."""
    known = {bare(segment): segment for segment in SEGMENTS}
    for name in wanted:
        if bare(name) not in known:
            raise InvalidInput(
                "BAD_SETTING", f"{name!r} is not one of {', '.join(SEGMENTS)}.", "--segments"
            )
    is_other = ~np.isin(found, [known[bare(name)] for name in wanted])
    return "are in other segments", set(compress(user_ids, is_other))


def eligible(
    user_ids: Sequence[str], usable: NDArray[np.bool_], exclusions: Sequence[Exclusion]
) -> tuple[NDArray[np.intp], list[str]]:
    """Returns the rows that remain, and a line about each exclusion."""
    lines = []
    for why, ids in exclusions:
        excluded = usable & np.array([id in ids for id in user_ids])
        lines.append(f"Left out {excluded.sum():,} users who {why}.")
        usable = usable & ~excluded
    return np.flatnonzero(usable), lines


def _normalised(user_id: str) -> str:
    return user_id.casefold().removesuffix(".0").lstrip("+0")
