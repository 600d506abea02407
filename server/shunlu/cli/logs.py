from hashlib import sha256
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_lines, progress_bar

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
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Add your existing logs, so that a ranker can be trained before shunlu has served."""
    from shunlu.app import matcher_in_memory
    from shunlu.config import load_settings
    from shunlu.events.folder import LogFolder
    from shunlu.matching.items import Scene
    from shunlu.matching.training.importing import COLUMNS, Importer, place_columns_of
    from shunlu.roads.live import check_timezone
    from shunlu.roads.network import Roads
    from shunlu.settings import Settings
    from shunlu.tables import read_rows
    from shunlu.tables.formats import content_digest
    from shunlu.zones import time_zone

    settings = load_settings(Settings, config, {"datum": read.datum})
    network = Roads.load(roads) if roads else None
    if network:
        check_timezone(settings.timezone, network)
        zone = network.zone
    elif settings.timezone:
        zone = time_zone(settings.timezone)
    elif read.timezone:
        zone = time_zone(read.timezone, "--timezone")
    else:
        message = "is needed without --roads or the setting `timezone`, to know the local hour."
        raise InvalidInput("BAD_SETTING", message, "--timezone")
    columns = [*COLUMNS, *(place_columns_of(Scene(scene)) if network else ())]
    reading = read.options(zone.key, settings.datum)
    reading.check_renames(logs=columns)
    rows = read_rows(table, "logs", columns, reading)
    matcher = matcher_in_memory(settings, network) if network else None
    # A pipe cannot be read a second time, so its requests' ids name it.
    ids = "\n".join(rows.table.texts("request_id")).encode()
    digest = content_digest(table) if table.is_file() or table.is_dir() else sha256(ids).hexdigest()
    name = f"imported-{digest[:16]}"
    with progress_bar("Importing", len(rows)) as advance:
        requests = Importer(rows, Scene(scene), zone, matcher).write(LogFolder(out), name, advance)
    print_lines([*rows.summary(), *rows.table.left_out()])
    shown, noun = len(rows) - len(rows.table.problems), "request" if requests == 1 else "requests"
    echo(f"Wrote {out}: {shown:,} shown orders in {requests:,} {noun}.")
    if not (network or settings.timezone) and zone.key != "UTC":
        echo(
            f"The feature `hour` is in {zone.key}. With --no-map, serve with --timezone {zone.key}."
        )
    if not rows.table.has("position"):
        echo("With no position column, a request's rows count as shown in the table's order.")
