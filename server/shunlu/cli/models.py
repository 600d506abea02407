from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.terminal import echo, print_table
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.models.registry import ModelRegistry
    from shunlu.rpc.clients.admin import RemoteRegistry

app = typer.Typer(
    no_args_is_help=True,
    help="List, promote, shadow and roll back: in a folder with --models, else on a server.",
)

Reference = Annotated[
    str, Argument(metavar="NAME[/VERSION]", help="By default the newest version.")
]
Folder = Annotated[
    Path | None,
    Option("--models", help="The repository. Its servers follow within seconds.", metavar="DIR"),
]


@app.command("list")
def list_models(
    models: Folder = None,
    address: options.Address = options.LOCAL_SERVER,
    token_file: options.TokenFile = None,
    ca: options.Ca = None,
    cert: options.Cert = None,
    key: options.Key = None,
) -> None:
    """Show every version and its role."""
    versions = _shelf(models, address, token_file, ca, cert, key).versions()
    print_table(
        [(f"{v.name}/{v.version}", v.role, v.problem or v.summary) for v in versions]
        or [("There are no models.",)]
    )


@app.command()
def promote(
    reference: Reference,
    models: Folder = None,
    address: options.Address = options.LOCAL_SERVER,
    token_file: options.TokenFile = None,
    ca: options.Ca = None,
    cert: options.Cert = None,
    key: options.Key = None,
) -> None:
    """Check a version, and serve it."""
    from shunlu.models.repository import split_reference

    name, number = split_reference(reference)
    echo(
        "Promoted "
        f"{name}/{_shelf(models, address, token_file, ca, cert, key).promote(name, number)}."
    )


@app.command()
def shadow(
    reference: Reference,
    stop: Annotated[bool, Option("--stop", help="End the shadow.")] = False,
    models: Folder = None,
    address: options.Address = options.LOCAL_SERVER,
    token_file: options.TokenFile = None,
    ca: options.Ca = None,
    cert: options.Cert = None,
    key: options.Key = None,
) -> None:
    """Have a version score what is listed, for the logs alone."""
    from shunlu.models.repository import split_reference

    registry, (name, number) = (
        _shelf(models, address, token_file, ca, cert, key),
        split_reference(reference),
    )
    number = registry.end_shadow(name) if stop else registry.shadow(name, number)
    echo(f"{name}/{number} runs in the shadow." if number else f"{name} has no shadow.")


@app.command()
def rollback(
    name: Annotated[str, Argument(help="Such as one_off.")],
    models: Folder = None,
    address: options.Address = options.LOCAL_SERVER,
    token_file: options.TokenFile = None,
    ca: options.Ca = None,
    cert: options.Cert = None,
    key: options.Key = None,
) -> None:
    """Undo the last promotion."""
    number = _shelf(models, address, token_file, ca, cert, key).roll_back(name)
    echo(f"{name}/{number} serves again." if number else f"No version of {name} serves now.")


def _shelf(
    models: Path | None, address: str, *credentials: Path | None
) -> "ModelRegistry | RemoteRegistry":
    if models is None:
        from shunlu.rpc.clients.admin import AdminClient, RemoteRegistry

        return RemoteRegistry(AdminClient(address, *credentials))
    if not models.is_dir():
        raise InvalidInput("BAD_SETTING", f"{models} is not a folder.", "--models")
    from shunlu.model_kinds import model_registry

    return model_registry(models)
