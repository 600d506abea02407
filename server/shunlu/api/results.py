"""What the functions of the Python API return. A result shows its report in a notebook."""

from collections.abc import Callable
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec

from shunlu.api.run import PathName, Run, path_of
from shunlu.errors import InvalidInput
from shunlu.models.folder import open_model
from shunlu.models.repository import Artifact, Version
from shunlu.tables.frames import read_frame

if TYPE_CHECKING:
    from pandas import DataFrame

WriteReports = Callable[[Path], None]
"""This writes report.html into a folder, and report.json if there are figures."""


def copying_reports(page: Path, figures: Path | None = None) -> WriteReports:
    """Gives a result the report that its function has written already, as it is now."""
    contents = {"report.html": page.read_bytes()}
    if figures:
        contents["report.json"] = figures.read_bytes()

    def write(folder: Path) -> None:
        for name, content in contents.items():
            (folder / name).write_bytes(content)

    return write


class Result:
    """The report is made only when it is asked for."""

    def __init__(self, run: Run, write_reports: WriteReports | None = None) -> None:
        self.notes = run.notes
        """These are the lines that the command prints."""
        self._run = run
        self._write_reports = write_reports

    @property
    def report(self) -> str:
        """Returns the report as a page of HTML, or "" if there is none."""
        page = self._reports / "report.html"
        return page.read_text("utf-8") if page.exists() else ""

    @property
    def figures(self) -> dict[str, Any]:
        """Returns the report's figures, as its report.json has them."""
        file = self._reports / "report.json"
        return msgspec.json.decode(file.read_bytes(), type=dict) if file.exists() else {}

    def write_report(self, out: PathName) -> None:
        """Writes the report as one page of HTML."""
        page = path_of(out)
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(self.report, "utf-8")
        self._run.say(f"Wrote {out}.")

    @cached_property
    def _reports(self) -> Path:
        folder = self._run.scratch()
        if self._write_reports:
            self._write_reports(folder)
        return folder

    def __repr__(self) -> str:
        return "\n".join(self.notes)

    def _repr_html_(self) -> str:
        if not (page := self.report):
            return f"<pre>{escape(repr(self))}</pre>"
        # A frame keeps the report's style from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts" title="Report" srcdoc="{escape(page)}" '
            'style="width: 100%; height: 45rem; border: 0"></iframe>'
        )


class TableResult(Result):
    """A result that has a table."""

    def __init__(self, run: Run, file: Path, write_reports: WriteReports | None = None) -> None:
        super().__init__(run, write_reports)
        self._file = file.absolute()

    @cached_property
    def table(self) -> "DataFrame":
        """Returns the table that the command writes to `--out`."""
        return read_frame(self._file)

    def _repr_html_(self) -> str:
        return super()._repr_html_() + self.table.to_html(max_rows=10, show_dimensions=True)


class TrainedModel(Result):
    """A function that takes a model takes this, or the folder that it was saved in."""

    def __init__(
        self, run: Run, artifact: Artifact, write_reports: WriteReports | None = None
    ) -> None:
        super().__init__(run, write_reports)
        self.artifact = artifact

    @property
    def importance(self) -> "DataFrame":
        """Returns each `feature` with its share of the `importance`, largest first."""
        from pandas import DataFrame

        shares = self.artifact.manifest.metrics.get("importance", {})
        return DataFrame({"feature": list(shares), "importance": list(shares.values())})


ModelLike: TypeAlias = TrainedModel | PathName


def version_of(model: ModelLike, kind: str) -> Version:
    if isinstance(model, str | PathLike):
        return open_model(path_of(model), kind)
    if not isinstance(model, TrainedModel):
        message = f"is a {type(model).__name__}, and not a TrainedModel or the folder of a model."
        raise InvalidInput("BAD_MODEL", message, "model")
    if (found := model.artifact.manifest.kind) != kind:
        message = f"is of the kind {found!r}, and this needs {kind!r}."
        raise InvalidInput("BAD_MODEL", message, "model")
    return Version("the model", 0, *model.artifact)
