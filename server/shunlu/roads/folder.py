"""Reads and writes a roads folder: manifest.json, and one .npy file for each array.

`streets.*` is the imported network and `traffic.*` its real speeds. From those two `map.*`, the
routing index, can be built again. `walk.*` is the walking network, which a folder may lack.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.checksums import check_seal, checksum, sealed_json
from shunlu.errors import InvalidInput
from shunlu.folders import content_names, staged_files
from shunlu.roads.traffic import HOURS_A_WEEK
from shunlu.roads.validation import MAX_FACTOR

FORMAT_VERSION = 2
_OUR_FILES = re.compile(r"manifest\.json|(streets|traffic|map|walk)\.\w+\.npy")

Factor = Annotated[float, msgspec.Meta(ge=1 / MAX_FACTOR, le=MAX_FACTOR)]
Week = Annotated[list[Factor], msgspec.Meta(min_length=HOURS_A_WEEK, max_length=HOURS_A_WEEK)]


class RoadsManifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    source: str
    timezone: str
    traffic: str
    hour_factors: Week
    ban_schedules: list[str] = []
    checksums: dict[str, str] = {}


class _Versioned(msgspec.Struct):
    format_version: Annotated[int, msgspec.Meta(ge=1)]


def check_writable(folder: Path) -> None:
    """Refuses a folder that holds other files, since writing replaces the whole folder."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InvalidInput("BAD_OUTPUT", f"{folder} is a file; roads are written to a folder.")
    names = content_names(folder)
    # Many programs write a manifest.json, and ours never stands alone.
    others = (
        names if names == ["manifest.json"] else [n for n in names if not _OUR_FILES.fullmatch(n)]
    )
    if others:
        raise InvalidInput(
            "BAD_OUTPUT", f"{folder} holds {others[0]}, which is not ours. Name a new folder."
        )


def write_folder(folder: Path, manifest: RoadsManifest, arrays: Mapping[str, NDArray[Any]]) -> None:
    check_writable(folder)
    checksums = {name: _checksum(array) for name, array in arrays.items()}
    with staged_files(folder) as staged:
        for name, array in arrays.items():
            np.save(staged / f"{name}.npy", array)
        text = sealed_json(msgspec.structs.replace(manifest, checksums=checksums))
        (staged / "manifest.json").write_bytes(text)


def read_folder(
    folder: Path, *, in_memory: bool = False
) -> tuple[RoadsManifest, dict[str, NDArray[Any]]]:
    """Reads a roads folder. By default the arrays are memory-mapped, so processes share them."""
    if not (folder / "manifest.json").is_file():
        raise InvalidInput(
            "BAD_ROADS", f"{folder} is not a roads folder. `shunlu roads build` makes one."
        )
    name = "manifest.json"
    try:
        text = (folder / name).read_bytes()
        if (version := msgspec.json.decode(text, type=_Versioned).format_version) > FORMAT_VERSION:
            raise InvalidInput(
                "BAD_ROADS", f"{folder} has format {version}, which needs a newer shunlu."
            )
        manifest = msgspec.json.decode(text, type=RoadsManifest)
        check_seal(text)
        if not all(_OUR_FILES.fullmatch(f"{key}.npy") for key in manifest.checksums):
            raise ValueError("it lists a file that is not ours")
        arrays = {}
        for key, expected in manifest.checksums.items():
            # The index of an earlier format is built again.
            if version < FORMAT_VERSION and key.startswith("map."):
                continue
            name = f"{key}.npy"
            arrays[key] = _read_array(folder / name, in_memory)
            if _checksum(arrays[key]) != expected:
                raise ValueError("its checksum is wrong")
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise damaged(folder / name, error) from error
    return manifest, arrays


def damaged(what: Path | str, why: object) -> InvalidInput:
    return InvalidInput("BAD_ROADS", f"{what} is damaged ({why}). Copy or build the folder again.")


def _read_array(file: Path, in_memory: bool) -> NDArray[Any]:
    try:
        # Mapping comes first either way: it refuses a header that claims more than the file holds.
        mapped = np.lib.format.open_memmap(file, "r")
        return np.asarray(np.load(file) if in_memory else mapped)
    except Exception as error:  # NumPy evaluates the header, and its errors share no narrower base.
        raise ValueError(error) from error


def _checksum(array: NDArray[Any]) -> str:
    return checksum(array.reshape(-1).view(np.uint8).data)
