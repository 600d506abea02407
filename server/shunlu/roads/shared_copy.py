"""Keeps the copy of a roads folder that a server's workers memory-map, and so share.

They cannot map the user's own folder: copying a new map over it would change the roads under a
search.
"""

import fcntl
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from shunlu.errors import InvalidInput, Unavailable
from shunlu.roads.folder import FORMAT_VERSION, RoadsManifest, read_folder, write_folder
from shunlu.roads.network import Roads


class SharedCopy:
    def __init__(self, state: Path) -> None:
        self._folder = state / "roads-in-use"

    def current(self) -> Path:
        return (self._folder / "current").resolve()

    @contextmanager
    def pinned(self) -> Iterator[None]:
        """Keeps any worker from replacing the current copy until the block ends."""
        with (self._folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            yield

    def renew(self, source: Path) -> None:
        """Copies the source again. If the source is damaged, the copy stays as it was."""
        self.replace(Roads.load(source, in_memory=True))

    def renew_if_changed(self, source: Path) -> None:
        """Copies the source only if its manifest differs, so a restart needs no more disk space."""
        manifest, _ = read_folder(source)
        with suppress(InvalidInput):
            if _is_copy_of(read_folder(self.current())[0], manifest):
                return
        self.renew(source)

    def replace(self, roads: Roads) -> None:
        try:
            self._write(roads)
        except OSError as error:
            message = f"the map cannot be copied to {self._folder} ({error}). Is the disk full?"
            raise Unavailable("BAD_STATE", message) from error

    def _write(self, roads: Roads) -> None:
        self._folder.mkdir(exist_ok=True)
        with (self._folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            copy = self._folder / uuid.uuid4().hex
            write_folder(copy, roads.manifest, roads.arrays)
            link = copy.with_suffix(".link")
            link.symlink_to(copy.name)
            link.replace(self._folder / "current")
            # A worker's mapping stays valid after its files are deleted.
            for old in self._folder.iterdir():
                if old.is_dir() and not old.is_symlink() and old != copy:
                    shutil.rmtree(old)


def _is_copy_of(copy: RoadsManifest, source: RoadsManifest) -> bool:
    """The copy of an earlier format is migrated, so only what its index is built from counts."""
    inputs = {each for each in source.checksums.items() if not each[0].startswith("map.")}
    migrated = replace(source, format_version=FORMAT_VERSION, checksums=copy.checksums)
    return copy == migrated and inputs <= copy.checksums.items()
