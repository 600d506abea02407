"""The flags that say where a model goes, and whether it is promoted."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from shunlu.cli import options
from shunlu.errors import InvalidInput


@dataclass(frozen=True)
class DestinationFlags:
    out: Annotated[
        Path | None, Option(help="A folder for the model and its report.", metavar="DIR")
    ] = None
    models: Annotated[
        Path | None, Option(help="Add it to this model repository, for a server.", metavar="DIR")
    ] = None
    promote: options.Promote = False

    def __post_init__(self) -> None:
        if not (self.out or self.models or self.promote):
            raise InvalidInput("BAD_OUTPUT", "Give --out DIR, --models DIR, or both.")
