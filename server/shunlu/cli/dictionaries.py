"""Commands that build what serving looks up: profiles, and the recall channels' dictionaries."""

import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import saved_to
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_lines, progress_bar

profiles = typer.Typer(help="Build or load users' offline features.", no_args_is_help=True)
recall = typer.Typer(help="Build the learned recall channels.", no_args_is_help=True)


@profiles.command("build")
def build_habits(
    logs: options.Logs,
    models: options.Repository,
    promote: options.Promote = False,
    complete: options.Complete = False,
) -> None:
    """Aggregate each driver's habits from the logs, as the dictionary `habits`."""
    from shunlu.events.logs import LogReader
    from shunlu.matching.ranking.learned import HABITS_NAME
    from shunlu.matching.training.habits import present_habits
    from shunlu.models.repository import Artifact, Manifest

    source = LogReader(logs, complete=complete)
    habits = present_habits(source)
    drivers = "simulated drivers" if source.simulated else "drivers"
    echo(f"Computed the habits of {len(habits.users):,} {drivers}.")
    data = {"drivers": len(habits.users), "simulated": source.simulated}
    manifest = Manifest(kind=HABITS_NAME, features=list(habits.names), data=data)
    saved_to(None, models, promote).save(Artifact(manifest, arrays=habits.arrays))


@profiles.command()
@option_groups
def load(
    table: Annotated[Path, Argument(help="A table of user_id, numbers and optional as_of.")],
    models: options.Repository,
    features: Annotated[str, Option(help="Default: all other columns.", metavar="A,B")] = "",
    promote: options.Promote = False,
    *,
    read: ReadFlags,
) -> None:
    """Load your own table of users as the dictionary `profiles`."""
    from shunlu.matching.ranking.learned import PROFILES_NAME
    from shunlu.matching.training.habits import PROFILE_COLUMNS, table_profiles
    from shunlu.models.repository import Artifact, Manifest
    from shunlu.tables import Column, Rows, Source

    reading = read.options()
    reading.check_renames(profiles=PROFILE_COLUMNS)
    source = Source(table, "profiles", PROFILE_COLUMNS, reading)
    names = options.names(features) or source.other_columns(PROFILE_COLUMNS)
    rows = Rows(source, [*PROFILE_COLUMNS, *(Column(n, "number", False) for n in names)])
    if absent := [name for name in names if not rows.table.has(name)]:
        raise InvalidInput("MISSING_COLUMN", f"{table} has no column {absent[0]}.", "--features")
    loaded = table_profiles(rows.table, names, time.time())
    print_lines(rows.summary())
    if not features and any(problem.field in names for problem in rows.table.problems.values()):
        echo(
            "Every other column is read as numbers. To leave some out, name the rest in --features."
        )
    rows.require_some()
    echo(f"{len(loaded.users):,} rows give the features {', '.join(loaded.names)}.")
    if not rows.table.has("as_of"):
        echo(
            "With no as_of column, the values count from now, so older requests will not see them."
        )
    manifest = Manifest(
        kind=PROFILES_NAME, features=list(loaded.names), data={"rows": len(loaded.users)}
    )
    saved_to(None, models, promote).save(Artifact(manifest, arrays=loaded.arrays))


@recall.command("build")
def build_channels(
    logs: options.Logs,
    models: options.Repository,
    promote: options.Promote = False,
    config: options.Config = None,
) -> None:
    """Build the optional recall channels `grid` and `graph` from the logs."""
    from shunlu.config import load_settings
    from shunlu.events.logs import LogReader
    from shunlu.matching.ranking.learned import GRAPH_NAME, GRID_NAME
    from shunlu.matching.training import graph
    from shunlu.matching.training.grid import MIN_JOURNEYS, mine_grid
    from shunlu.models.repository import Artifact, Manifest
    from shunlu.settings import Settings

    step_minor = load_settings(Settings, config, {}).matching.price_step_minor
    source = LogReader(logs)
    with progress_bar("Building"):
        grid, types = mine_grid(source), graph.embed_order_types(source, step_minor)
    if cells := len(set(grid["cell"])):
        echo(f"{cells:,} cells have destinations in the grid.")
        data = {"cells": cells, "simulated": source.simulated}
        manifest = Manifest(kind=GRID_NAME, data=data)
        saved_to(None, models, promote).save(Artifact(manifest, arrays=grid))
    else:
        echo(f"There is no grid: no cell has {MIN_JOURNEYS} journeys.")
    if types:
        echo(f"Embedded {len(types['codes']):,} order types and {len(types['users']):,} drivers.")
        manifest = Manifest(
            kind=GRAPH_NAME,
            parameters={"price_step_minor": step_minor, **graph.PARAMETERS},
            data={"codes": len(types["codes"]), "simulated": source.simulated},
        )
        saved_to(None, models, promote).save(Artifact(manifest, arrays=types))
    else:
        echo(
            "There is no graph: no driver has completed two orders of different types, "
            "each with price_minor and approach_m."
        )
    if not cells and not types:
        raise InvalidInput("NO_ROWS", f"{logs} has too little data to build either channel.")
