"""Commands that build what serving looks up: profiles, and the recall channels' dictionaries."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags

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
    from shunlu.api import dictionaries

    dictionaries.build_habits(logs, models=models, promote=promote, complete=complete)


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
    from shunlu.api import dictionaries

    dictionaries.load_profiles(
        table, models=models, features=options.names(features), promote=promote, **read.keywords()
    )


@recall.command("build")
def build_channels(
    logs: options.Logs,
    models: options.Repository,
    promote: options.Promote = False,
    config: options.Config = None,
) -> None:
    """Build the optional recall channels `grid` and `graph` from the logs."""
    from shunlu.api import dictionaries

    dictionaries.build_recall(logs, models=models, promote=promote, config=config)
