"""`<name>/<version>/` holds manifest.json, with model.onnx, arrays.npz or both.

`<name>/state.json` says which versions have been promoted, and which runs in the shadow.
"""

import fcntl
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, BinaryIO, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.checksums import check_seal, file_checksum, sealed_json
from shunlu.errors import InvalidInput, NotFound
from shunlu.folders import staged_folder
from shunlu.models.distribution import Distribution

FORMAT_VERSION = 1
RANKER = "ranker"
_NAME = r"\w[\w.-]{0,63}"
REFERENCE = rf"({_NAME})(?:/([1-9][0-9]{{0,8}}))?"

Arrays = Mapping[str, NDArray[Any]]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    kind: str = RANKER
    features: list[str] = []
    parameters: dict[str, Any] = {}
    data: dict[str, Any] = {}
    metrics: dict[str, Any] = {}
    inputs: dict[str, Distribution] = {}
    """Each feature has its distribution in the training set."""
    columns: dict[str, str] = {}
    """This maps our names of columns to those of the table that trained the model."""
    files: list[str] = []
    """These files lie beside the manifest. If one is missing, the version is only half copied."""
    checksums: dict[str, str] = {}
    """Each file has a checksum, unless the version was made by hand."""


class PromotionState(msgspec.Struct, frozen=True):
    format_version: int = FORMAT_VERSION
    promoted: tuple[int, ...] = ()
    """The last one serves, and a roll-back returns to the one before."""
    shadow: int | None = None
    beside: dict[int, tuple[int, ...]] = {}
    """By a promotion's index, these earlier versions keep serving beside it, the newest first."""

    @property
    def serving(self) -> tuple[int, ...]:
        """Lists the versions that serve, the newest promotion first."""
        return *self.promoted[-1:], *self.beside.get(len(self.promoted) - 1, ())

    def role_of(self, number: int) -> str:
        if number in self.serving:
            return "promoted"
        if self.shadow == number:
            return "shadow"
        return "replaced" if number in self.promoted else "candidate"


class Artifact(NamedTuple):
    """What a trainer produces, and what a repository or a model folder stores."""

    manifest: Manifest
    onnx: bytes = b""
    arrays: Arrays = MappingProxyType({})


@dataclass(frozen=True)
class Version:
    """An artifact with its name and number in a repository."""

    name: str
    number: int
    manifest: Manifest
    onnx: bytes
    arrays: Arrays

    @property
    def artifact(self) -> Artifact:
        return Artifact(self.manifest, self.onnx, self.arrays)

    def __str__(self) -> str:
        return f"{self.name}/{self.number}" if self.number else self.name


Versioned = TypeVar("Versioned", Manifest, PromotionState)


def split_reference(reference: str) -> tuple[str, int | None]:
    """Splits `name` or `name/3` into the name and the version, if any."""
    if found := re.fullmatch(REFERENCE, reference):
        return found[1], int(found[2]) if found[2] else None
    message = f"{reference[:80]!r} is neither a name of letters, digits and _.- nor NAME/VERSION."
    raise InvalidInput("BAD_MODEL", message)


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def names(self) -> list[str]:
        homes = (home for home in self.folder.glob("*/") if re.fullmatch(_NAME, home.name))
        return sorted(home.name for home in homes if self.numbers(home.name))

    def numbers(self, name: str) -> list[int]:
        folders = self._home(name).glob("*/")
        return sorted(int(each.name) for each in folders if re.fullmatch("[1-9][0-9]*", each.name))

    def find(self, name: str, number: int | None = None) -> int:
        """Returns that version's number, or else the newest's. It raises NotFound for none."""
        if not (numbers := self.numbers(name)):
            known = f" It has {', '.join(names)}." if (names := self.names()) else ""
            raise NotFound("NOT_FOUND", f"{self.folder} has nothing called {name}.{known}")
        if number is not None and number not in numbers:
            message = f"{name} has no version {number}; its newest is {numbers[-1]}."
            raise NotFound("NOT_FOUND", message)
        return number or numbers[-1]

    def add(self, name: str, artifact: Artifact) -> int:
        """Returns the new version's number. It is only a candidate until it is promoted."""
        with self._locked(name):
            number = max(self.numbers(name), default=0) + 1
            with staged_folder(self._home(name) / str(number)) as staged:
                write_version(staged, artifact)
        return number

    def load(self, name: str, number: int) -> Version:
        return read_version(self._home(name) / str(number), name, number)

    def manifest(self, name: str, number: int) -> Manifest:
        with _explained(f"{name}/{number}"):
            return _read(self._home(name) / str(number) / "manifest.json", Manifest)

    def written_s(self, name: str, number: int) -> float:
        return (self._home(name) / str(number) / "manifest.json").stat().st_mtime

    def state(self, name: str) -> PromotionState:
        file = self._home(name) / "state.json"
        with _explained(f"{name}/state.json"):
            return _read_state(file) if file.exists() else PromotionState()

    def change_state(
        self, name: str, change: Callable[[PromotionState], PromotionState]
    ) -> PromotionState:
        with self._locked(name):
            state = change(self.state(name))
            draft = self._home(name) / ".state.json"
            with draft.open("wb") as file:
                file.write(sealed_json(state))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._home(name) / "state.json")
        return state

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        try:
            self._home(name).mkdir(parents=True, exist_ok=True)
            with (self._home(name) / ".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            message = f"{self._home(name)} cannot be written: {error.strerror}."
            raise InvalidInput("BAD_OUTPUT", message) from error

    def _home(self, name: str) -> Path:
        if split_reference(name)[0] != name:
            raise InvalidInput("BAD_MODEL", f"give the name alone, as {name.partition('/')[0]}.")
        return self.folder / name


def write_version(folder: Path, artifact: Artifact) -> None:
    """Writes into an empty folder, such as `staged_folder` gives."""
    manifest, onnx, arrays = artifact
    if onnx:
        (folder / "model.onnx").write_bytes(onnx)
    if arrays:
        np.savez(folder / "arrays.npz", allow_pickle=False, **arrays)
    checksums = {}
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            checksums[path.name] = file_checksum(file)
    whole = msgspec.structs.replace(manifest, files=list(checksums), checksums=checksums)
    (folder / "manifest.json").write_bytes(sealed_json(whole))


def read_version(folder: Path, name: str, number: int = 0) -> Version:
    """Number 0 is for a folder outside any repository."""
    onnx, arrays = b"", {}
    with _explained(f"{name}/{number}" if number else name):
        manifest = _read(folder / "manifest.json", Manifest)
        if missing := [file for file in manifest.files if not (folder / file).exists()]:
            raise ValueError(f"{missing[0]} is missing")
        if (folder / "model.onnx").exists():
            with _verified(folder / "model.onnx", manifest) as file:
                onnx = file.read()
        if (folder / "arrays.npz").exists():
            with _verified(folder / "arrays.npz", manifest) as file:
                arrays = _read_arrays(file)
    return Version(name, number, manifest, onnx, arrays)


@contextmanager
def _verified(path: Path, manifest: Manifest) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        if (expected := manifest.checksums.get(path.name)) and expected != file_checksum(file):
            raise ValueError(f"{path.name} is damaged or half copied, as its checksum is wrong")
        file.seek(0)
        yield file


def _read_arrays(file: BinaryIO) -> dict[str, NDArray[Any]]:
    try:
        arrays = dict(np.lib.npyio.NpzFile(file))
    except Exception as error:  # The errors of zipfile and NumPy share no narrower base.
        raise ValueError(f"arrays.npz is damaged ({error})") from error
    # The kernels and memoryviews read only this machine's byte order.
    if not all(isinstance(each, np.ndarray) and each.dtype.isnative for each in arrays.values()):
        raise ValueError("arrays.npz holds something other than plain arrays")
    return arrays


def _read(file: Path, kind: type[Versioned]) -> Versioned:
    try:
        text = file.read_text(encoding="utf-8-sig")
        value = msgspec.json.decode(text, type=kind)
        if value.format_version <= FORMAT_VERSION:
            check_seal(text)
            return value
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ValueError(f"{file.name} is damaged ({error})") from error
    raise ValueError("it needs a newer shunlu")


def _read_state(file: Path) -> PromotionState:
    state = _read(file, PromotionState)
    # Damage that takes this key can take the checksum with it.
    if state == PromotionState() and b'"promoted"' not in file.read_bytes():
        raise ValueError(f"{file.name} is damaged (it lacks `promoted`)")
    return state


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.filename:
            file = Path(error.filename)
            cause = f"{file}: {error.strerror}" if file.parent.exists() else "it does not exist"
        raise InvalidInput("BAD_MODEL", f"{what} cannot be read: {cause}.") from error
