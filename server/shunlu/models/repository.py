"""`<name>/<version>/` holds model.onnx and manifest.json; `<name>/promoted` names one version."""

import re
from pathlib import Path
from typing import Any

import msgspec

from shunlu.errors import InvalidInput
from shunlu.folders import staged_folder
from shunlu.models.runtime import Model

FORMAT_VERSION = 1


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    features: list[str]
    parameters: dict[str, Any] = {}
    data: dict[str, Any] = {}
    metrics: dict[str, Any] = {}


class Repository:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, name: str, onnx: bytes, manifest: Manifest) -> int:
        """The new version, which is only a candidate until it is promoted."""
        taken = [int(p.name) for p in self._home(name).glob("*") if p.name.isdecimal()]
        version = max(taken, default=0) + 1
        with staged_folder(self._home(name) / str(version)) as staged:
            (staged / "model.onnx").write_bytes(onnx)
            (staged / "manifest.json").write_bytes(
                msgspec.json.format(msgspec.json.encode(manifest))
            )
        return version

    def promote(self, name: str, version: int) -> None:
        self.load(name, str(version))
        staged = self._home(name) / "promoted.new"
        staged.write_text(f"{version}\n")
        staged.replace(self._home(name) / "promoted")

    def load_promoted(self, name: str) -> Model | None:
        pointer = self._home(name) / "promoted"
        if not pointer.exists():
            return None
        return self.load(name, pointer.read_text(errors="replace").strip())

    def load(self, name: str, version: str) -> Model:
        folder = self._home(name) / version
        try:
            manifest = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=Manifest)
            onnx = (folder / "model.onnx").read_bytes()
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise InvalidInput("BAD_MODEL", f"{name}/{version} cannot be read: {error}") from error
        if manifest.format_version > FORMAT_VERSION:
            raise InvalidInput("BAD_MODEL", f"{name}/{version} needs a newer shunlu.")
        return Model(f"{name}/{version}", onnx, manifest.features)

    def _home(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise InvalidInput(
                "BAD_MODEL", f"{name!r} is not a name of letters, digits, _ . and -."
            )
        return self._folder / name
