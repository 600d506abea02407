"""Builds what ranking looks up: habits, profiles, and the recall channels' dictionaries."""

import time
from collections.abc import Sequence
from typing import Unpack

from shunlu.api.destination import Destination
from shunlu.api.results import Result
from shunlu.api.run import Options, PathName, Run, TableLike, names_of, path_of, source_of
from shunlu.errors import InvalidInput
from shunlu.events.logs import LogReader
from shunlu.matching.ranking.learned import GRAPH_NAME, GRID_NAME, HABITS_NAME, PROFILES_NAME
from shunlu.matching.training.habits import PROFILE_COLUMNS, present_habits, table_profiles
from shunlu.models.repository import Artifact, Manifest
from shunlu.tables import Column, Rows, Source


def build_habits(
    logs: PathName,
    *,
    models: PathName,
    promote: bool = False,
    complete: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Aggregates each driver's habits from the logs, as the dictionary `habits`."""
    run = Run(**options)
    to = Destination(run, None, models, promote)
    source = LogReader(path_of(logs), complete=complete)
    habits = present_habits(source)
    drivers = "simulated drivers" if source.simulated else "drivers"
    run.say(f"Computed the habits of {len(habits.users):,} {drivers}.")
    data = {"drivers": len(habits.users), "simulated": source.simulated}
    manifest = Manifest(kind=HABITS_NAME, features=list(habits.names), data=data)
    to.save(Artifact(manifest, arrays=habits.arrays))
    return Result(run)


def load_profiles(
    table: TableLike,
    *,
    models: PathName,
    features: Sequence[str] = (),
    promote: bool = False,
    **options: Unpack[Options],
) -> Result:
    """Loads your own table of users as the dictionary `profiles`."""
    run = Run(**options)
    to = Destination(run, None, models, promote)
    reading = run.reading()
    reading.check_renames(profiles=PROFILE_COLUMNS)
    source = Source(source_of(table, "table"), "profiles", PROFILE_COLUMNS, reading)
    names = names_of(features) or source.other_columns(PROFILE_COLUMNS)
    rows = Rows(source, [*PROFILE_COLUMNS, *(Column(n, "number", False) for n in names)])
    if absent := [name for name in names if not rows.table.has(name)]:
        raise InvalidInput(
            "MISSING_COLUMN", f"{source.path} has no column {absent[0]}.", "--features"
        )
    loaded = table_profiles(rows.table, names, time.time())
    run.say_lines(rows.summary())
    if not features and any(problem.field in names for problem in rows.table.problems.values()):
        run.say(
            "Every other column is read as numbers. To leave some out, name the rest in --features."
        )
    rows.require_some()
    run.say(f"{len(loaded.users):,} rows give the features {', '.join(loaded.names)}.")
    if not rows.table.has("as_of"):
        run.say(
            "With no as_of column, the values count from now, so older requests will not see them."
        )
    manifest = Manifest(
        kind=PROFILES_NAME, features=list(loaded.names), data={"rows": len(loaded.users)}
    )
    to.save(Artifact(manifest, arrays=loaded.arrays))
    return Result(run)


def build_recall(
    logs: PathName,
    *,
    models: PathName,
    promote: bool = False,
    config: PathName | None = None,
    **options: Unpack[Options],
) -> Result:
    """Builds the optional recall channels `grid` and `graph` from the logs."""
    from shunlu.config import load_settings
    from shunlu.matching.training import graph
    from shunlu.matching.training.grid import MIN_JOURNEYS, mine_grid
    from shunlu.settings import Settings

    run = Run(**options)
    to = Destination(run, None, models, promote)
    step_minor = load_settings(Settings, path_of(config), {}).matching.price_step_minor
    source = LogReader(path_of(logs))
    with run.progress("Building"):
        grid, types = mine_grid(source), graph.embed_order_types(source, step_minor)
    if cells := len(set(grid["cell"])):
        run.say(f"{cells:,} cells have destinations in the grid.")
        data = {"cells": cells, "simulated": source.simulated}
        manifest = Manifest(kind=GRID_NAME, data=data)
        to.save(Artifact(manifest, arrays=grid))
    else:
        run.say(f"There is no grid: no cell has {MIN_JOURNEYS} journeys.")
    if types:
        run.say(
            f"Embedded {len(types['codes']):,} order types and {len(types['users']):,} drivers."
        )
        manifest = Manifest(
            kind=GRAPH_NAME,
            parameters={"price_step_minor": step_minor, **graph.PARAMETERS},
            data={"codes": len(types["codes"]), "simulated": source.simulated},
        )
        to.save(Artifact(manifest, arrays=types))
    else:
        run.say(
            "There is no graph: no driver has completed two orders of different types, "
            "each with price_minor and approach_m."
        )
    if not cells and not types:
        raise InvalidInput("NO_ROWS", f"{logs} has too little data to build either channel.")
    return Result(run)
