"""Where a function puts the model or dictionary that it made, and whether it is promoted."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from shunlu.api.run import PathName, Run, path_of
from shunlu.errors import InvalidInput
from shunlu.models.folder import check_model_output, saving_model

if TYPE_CHECKING:
    from shunlu.learning.promotion import Holdout
    from shunlu.models.repository import Artifact, Repository


class Destination:
    """It is checked on construction, so that a mistake shows before any training."""

    def __init__(
        self,
        run: Run,
        out: PathName | None = None,
        models: PathName | None = None,
        promote: bool = False,
    ) -> None:
        self.out, self.models, self.promote = path_of(out), path_of(models), promote
        self._run = run
        if promote and not models:
            raise InvalidInput("BAD_OUTPUT", "--promote needs --models DIR.")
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
        say = self._run.say
        if self.out:
            with saving_model(self.out, artifact) as folder:
                if write_reports:
                    write_reports(folder)
            say(f"Wrote the model{' and report.html' if write_reports else ''} in {self.out}.")
        if not self.models:
            return
        from shunlu.model_kinds import model_registry

        name, registry = name or artifact.manifest.kind, model_registry(self.models)
        number = registry.repository.add(name, artifact)
        written = f"{name}/{number} in {self.models}"
        if not self.promote:
            say(f"Wrote {written}, as a candidate for `shunlu models promote`.")
        elif reasons := [*objections, *self._losses(holdouts, registry.repository, name)]:
            insist = f"shunlu models promote {name}/{number} --models {self.models}"
            lines = [f"{written} is saved, but not promoted.", *reasons, f"To insist: {insist}"]
            raise InvalidInput("NOT_PROMOTED", "\n".join(lines))
        else:
            notes = registry.promote(name, number).notes
            self._run.say_lines([f"Wrote and promoted {written}.", *notes])

    def _losses(
        self, holdouts: Iterable["Holdout"], repository: "Repository", name: str
    ) -> list[str]:
        """Prints the checks that the model passes, and returns those that it fails."""
        from shunlu.learning.promotion import gate_checks

        checks = [check for each in holdouts for check in gate_checks(each, repository, name)]
        self._run.say_lines(check.text for check in checks if not check.failed)
        return [check.text for check in checks if check.failed]
