"""Where a command puts the model or dictionary that it made, and whether it is promoted."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from shunlu.cli import options
from shunlu.cli.terminal import echo, print_lines
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.learning.promotion import Holdout
    from shunlu.models.repository import Artifact, Repository


@dataclass(frozen=True)
class Destination:
    """The flags are checked on construction, so that a mistake shows before any training."""

    out: Annotated[
        Path | None, Option(help="A folder for the model and its report.", metavar="DIR")
    ] = None
    models: Annotated[
        Path | None, Option(help="Add it to this model repository, for a server.", metavar="DIR")
    ] = None
    promote: options.Promote = False

    def __post_init__(self) -> None:
        from shunlu.models.folder import check_model_output

        if self.promote and not self.models:
            raise InvalidInput("BAD_OUTPUT", "--promote needs --models DIR.")
        if not (self.out or self.models):
            raise InvalidInput("BAD_OUTPUT", "Give --out DIR, --models DIR, or both.")
        if self.out:
            check_model_output(self.out)

    def save(
        self,
        artifact: "Artifact",
        write_reports: Callable[[Path], None] | None = None,
        *,
        name: str = "",
        holdouts: Iterable["Holdout"] = (),
        objections: Sequence[str] = (),
    ) -> None:
        """Saves the artifact, and raises NOT_PROMOTED if the promotion gate then refuses it.

        `name` defaults to the artifact's kind. `holdouts` is read only with --promote, so a
        generator defers its work. `objections` are the trainer's own, such as a suspected leak.
        """
        from shunlu.model_kinds import model_registry
        from shunlu.models.folder import saving_model

        if self.out:
            with saving_model(self.out, artifact) as folder:
                if write_reports:
                    write_reports(folder)
            echo(f"Wrote the model{' and report.html' if write_reports else ''} in {self.out}.")
        if not self.models:
            return
        name, registry = name or artifact.manifest.kind, model_registry(self.models)
        number = registry.repository.add(name, artifact)
        written = f"{name}/{number} in {self.models}"
        if not self.promote:
            echo(f"Wrote {written}, as a candidate for `shunlu models promote`.")
        elif reasons := [*objections, *_losses(holdouts, registry.repository, name)]:
            insist = f"shunlu models promote {name}/{number} --models {self.models}"
            lines = [f"{written} is saved, but not promoted.", *reasons, f"To insist: {insist}"]
            raise InvalidInput("NOT_PROMOTED", "\n".join(lines))
        else:
            registry.promote(name, number)
            echo(f"Wrote and promoted {written}.")


def _losses(holdouts: Iterable["Holdout"], repository: "Repository", name: str) -> list[str]:
    """Prints the checks that the model passes, and returns those that it fails."""
    from shunlu.learning.promotion import gate_checks

    checks = [check for each in holdouts for check in gate_checks(each, repository, name)]
    print_lines(check.text for check in checks if not check.failed)
    return [check.text for check in checks if check.failed]
