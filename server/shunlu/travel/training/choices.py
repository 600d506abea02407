"""Checks what a user says of their actions, their funnel's steps and their holidays."""

from collections.abc import Collection, Mapping, Sequence

from shunlu.errors import InvalidInput
from shunlu.tables import Column, ReadOptions, TableSource, read_file
from shunlu.travel.actions import INTERACTIONS, ActionKind
from shunlu.travel.calendar import Calendar
from shunlu.travel.training.impressions import STEPS, Steps
from shunlu.travel.training.log import KINDS


def action_names(given: Mapping[str, Sequence[str]]) -> dict[str, ActionKind]:
    _check_known(given, KINDS, "--action")
    return {name: KINDS[ours] for ours, theirs in given.items() for name in theirs}


def funnel_steps(given: Mapping[str, Sequence[str]]) -> Steps:
    """An action that is assigned to one step leaves its default step."""
    kinds, steps = {kind.name.lower(): kind for kind in sorted(INTERACTIONS)}, {}
    _check_known(given, STEPS, "--step")
    for step, names in given.items():
        _check_known(names, kinds, "--step")
        steps[step] = frozenset(kinds[name] for name in names)
    return {step: default.difference(*steps.values()) for step, default in STEPS.items()} | steps


def read_holidays(source: TableSource, reading: ReadOptions) -> frozenset[int]:
    columns = [Column("date", "time", synonyms=("day", "holiday"))]
    table = read_file(source, "holidays", columns, reading)
    if table.problems:
        raise InvalidInput("BAD_VALUE", table.summary()[1].strip(), "--holidays")
    return frozenset(map(Calendar(reading.timezone).day, table.numbers("date").tolist()))


def _check_known(names: Collection[str], known: Collection[str], flag: str) -> None:
    if unknown := [name for name in names if name not in known]:
        raise InvalidInput("BAD_SETTING", f"{unknown[0]} is none of {', '.join(known)}.", flag)
