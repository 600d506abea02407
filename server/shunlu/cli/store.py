from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from shunlu.cli import options
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_lines, progress_bar

app = typer.Typer(no_args_is_help=True, help="Move the server's durable state.")

_DEFAULT = "Default: the store that `shunlu serve` would use with the same settings."


@app.command()
def copy(
    source: Annotated[str | None, Option("--from", help=_DEFAULT, metavar="DIR|URL")] = None,
    target: Annotated[str | None, Option("--to", help=_DEFAULT, metavar="DIR|URL")] = None,
    config: options.Config = None,
) -> None:
    """Copy everything to a new state folder or an empty Redis. Stop the servers first."""
    from shunlu.config import load_settings
    from shunlu.settings import Settings
    from shunlu.store.copying import Location, copy_store

    if not (source or target):
        raise InvalidInput("BAD_SETTING", "Give --from, --to or both: a state folder, or a URL.")
    settings = load_settings(Settings, config, {})

    def location(text: str | None) -> Location:
        if not text:
            return settings.store.get_secret_value() if settings.store else settings.state
        # `host:6379` is a URL that lacks its scheme, and must not become a folder.
        return text if ":" in text and not Path(text).is_dir() else Path(text)

    with progress_bar("Copying"):
        dump = copy_store(location(source), location(target), trusts_target=settings.trust_store)
    echo(
        f"Copied {dump.records_by_kind.total():,} records, {dump.tombstone_count:,} tombstones "
        f"and {dump.entry_count:,} journal entries."
    )
    print_lines(f"  {kind:<28}{count:>12,}" for kind, count in sorted(dump.records_by_kind.items()))
