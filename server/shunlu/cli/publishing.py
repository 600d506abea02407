from pathlib import Path
from typing import TYPE_CHECKING

from shunlu.cli.terminal import echo

if TYPE_CHECKING:
    from shunlu.models.repository import Artifact


def publish(models: Path, name: str, artifact: "Artifact", promote: bool) -> None:
    from shunlu.model_kinds import model_registry

    shelf = model_registry(models)
    number = shelf.repository.add(name, artifact)
    if promote:
        shelf.promote(name, number)
        echo(f"Wrote and promoted {name}/{number} in {models}.")
    else:
        echo(f"Wrote {name}/{number} in {models}, as a candidate for `shunlu models promote`.")
