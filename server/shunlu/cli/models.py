from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.model_import import import_command
from shunlu.cli.option_groups import option_groups
from shunlu.cli.server_flags import ServerFlags
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_table

if TYPE_CHECKING:
    from shunlu.models.registry import ModelRegistry
    from shunlu.rpc.clients.admin import RemoteRegistry

app = typer.Typer(
    no_args_is_help=True,
    help="Import and check models. List, promote, shadow and roll back: in a folder "
    "with --models, else on a server.",
)

app.command("import")(import_command)

Reference = Annotated[
    str, Argument(metavar="NAME[/VERSION]", help="By default the newest version.")
]
LogsFolder = Annotated[Path, Option(help="A server's logs.", metavar="DIR")]
Page = Annotated[Path | None, Option(help="Also write a report.", metavar="FILE.html")]


@dataclass(frozen=True)
class RegistryFlags(ServerFlags):
    models: Annotated[
        Path | None, Option(help="The repository. Its servers follow in seconds.", metavar="DIR")
    ] = None

    def open(self) -> "ModelRegistry | RemoteRegistry":
        if self.models is None:
            from shunlu.rpc.clients.admin import RemoteRegistry

            return RemoteRegistry(self.client())
        if not self.models.is_dir():
            raise InvalidInput("BAD_SETTING", f"{self.models} is not a folder.", "--models")
        from shunlu.model_kinds import model_registry

        return model_registry(self.models)


@app.command("list")
@option_groups
def list_models(registry: RegistryFlags) -> None:
    """Show every version and its role."""
    versions = registry.open().versions()
    rows = [(f"{v.name}/{v.version}", v.role, v.problem or v.summary) for v in versions]
    print_table(rows or [("There are no models.",)])


@app.command()
@option_groups
def promote(reference: Reference, registry: RegistryFlags) -> None:
    """Check that a version loads, and serve it."""
    from shunlu.models.repository import split_reference

    name, number = split_reference(reference)
    number, notes = registry.open().promote(name, number)
    for line in (f"Promoted {name}/{number}.", *notes):
        echo(line)


@app.command()
@option_groups
def shadow(
    reference: Reference,
    registry: RegistryFlags,
    stop: Annotated[bool, Option("--stop", help="End the shadow.")] = False,
) -> None:
    """Run a version in shadow mode: it scores live requests, for the logs alone."""
    from shunlu.models.repository import split_reference

    name, number = split_reference(reference)
    number = registry.open().end_shadow(name) if stop else registry.open().shadow(name, number)
    echo(f"{name}/{number} runs in the shadow." if number else f"{name} has no shadow.")


@app.command()
@option_groups
def rollback(
    name: Annotated[str, Argument(help="Such as one_off.")], registry: RegistryFlags
) -> None:
    """Undo the last promotion."""
    number = registry.open().roll_back(name)
    echo(f"{name}/{number} serves again." if number else f"No version of {name} serves now.")


@app.command()
def check(
    reference: Annotated[
        str, Argument(metavar="NAME[/VERSION]", help="By default the promoted version.")
    ],
    models: options.Repository,
    logs: LogsFolder,
    scene: Annotated[
        str | None, Option(help="The scene whose requests to read. Default: the ranker's own.")
    ] = None,
    out: Page = None,
) -> None:
    """Compare a ranker's training data with the logs. It fails if a feature looks wrong."""
    from shunlu.api.monitoring import check_model

    drifts = check_model(reference, models=models, logs=logs, scene=scene, out=out).table
    if (drifts["fault"] != "").any():
        raise typer.Exit(1)


@app.command()
def compare(
    reference: Annotated[
        str, Argument(metavar="NAME[/VERSION]", help="By default the name's latest shadow.")
    ],
    logs: LogsFolder,
    complete: options.Complete = False,
    out: Page = None,
) -> None:
    """Compare a shadow with the ranker that served beside it, on the logs."""
    from shunlu.api.monitoring import compare_shadow

    compare_shadow(reference, logs=logs, complete=complete, out=out)
