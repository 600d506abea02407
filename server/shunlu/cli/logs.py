from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags

app = typer.Typer(help="Work with logs.", no_args_is_help=True)


@app.command("import")
@option_groups
def import_table(
    table: Annotated[Path, Argument(help="One row for each order that a driver was shown.")],
    out: Annotated[Path, Option(help="The folder of logs to add to.", metavar="LOGS")],
    roads: Annotated[
        Path | None,
        Option(help="Compute each pair's features on these roads.", metavar="DIR"),
    ] = None,
    scene: Annotated[options.SceneName, Option(help="The scene of these requests.")] = "one_off",
    features: Annotated[
        str | None,
        Option(help="Further columns to keep as attributes. Default: all.", metavar="A,B"),
    ] = None,
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Add your existing logs, so that a ranker can be trained before shunlu has served."""
    from shunlu.api.ranking import import_logs

    asked = None if features is None else options.names(features)
    import_logs(
        table, out=out, roads=roads, scene=scene, features=asked, config=config, **read.keywords()
    )
