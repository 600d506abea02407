"""A model in a folder of its own: what `--out DIR` writes and `--model DIR` reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from shunlu.errors import InvalidInput
from shunlu.models.repository import Artifact, Version, read_version, write_version

_FILES = ("manifest.json", "model.onnx", "arrays.npz", "report.html", "report.json")


def check_model_output(folder: Path) -> None:
    """Refuses an unusable folder. A command calls this before it starts training."""
    if folder.exists() and not folder.is_dir():
        raise InvalidInput("BAD_OUTPUT", f"{folder} is a file, and a model is a folder.", "--out")
    if (folder / "manifest.json").exists() and not (folder / "model.onnx").exists():
        message = f"{folder} holds something other than a model. Name a new folder."
        raise InvalidInput("BAD_OUTPUT", message, "--out")


@contextmanager
def saving_model(folder: Path, artifact: Artifact) -> Iterator[Path]:
    """Gives the folder for the reports. An earlier model is replaced, and all other files stay."""
    check_model_output(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".writing-") as name:
        draft = Path(name)
        write_version(draft, artifact)
        yield draft
        # The manifest goes first and comes last, so that no one reads parts of two models.
        for file in _FILES:
            (folder / file).unlink(missing_ok=True)
        for new in sorted(draft.iterdir(), key=lambda file: file.name == "manifest.json"):
            new.replace(folder / new.name)


def open_model(folder: Path, kind: str) -> Version:
    if not (folder / "manifest.json").is_file():
        raise InvalidInput("BAD_MODEL", f"{folder} is no model: it has no manifest.json.")
    version = read_version(folder, str(folder))
    if version.manifest.kind != kind:
        message = f"{folder} is of the kind {version.manifest.kind!r}, and this needs {kind!r}."
        raise InvalidInput("BAD_MODEL", message)
    return version
