"""The road network that a server is using, which an operator can replace while it runs."""

import threading
from collections.abc import Callable
from pathlib import Path

from shunlu.errors import InvalidInput, Unsupported
from shunlu.roads.network import Roads
from shunlu.roads.shared_copy import SharedCopy


class LiveRoads:
    """Workers memory-map the `shared` copy, if there is one. With no `folder` there is no map."""

    def __init__(
        self, folder: Path | None, shared: SharedCopy | None, timezone: str | None
    ) -> None:
        self._folder = folder
        self._shared = shared
        self._timezone = timezone
        self._replacing = threading.Lock()
        self._mapped_folder: Path | None = None
        self.current: Roads | None = None
        if self._shared:
            self._mapped_folder, self.current = self._map(self._shared)
        elif folder:
            self.current = self._read(folder)

    def required(self) -> Roads:
        if self.current is None:
            raise no_map()
        return self.current

    def reload(self, check: Callable[[Roads], None], use: Callable[[Roads], None]) -> None:
        """Reads the folder again. `check` may refuse the new roads, and `use` moves to them."""
        assert self._folder
        with self._replacing:
            new = self._read(self._folder)
            check(new)
            if self._shared:
                self._shared.replace(new)
            else:
                use(new)
                self.current = new
        del new  # Workers map the shared copy instead.
        self.follow(use)

    def follow(self, use: Callable[[Roads], None]) -> None:
        """Moves to the map that another worker was asked to load."""
        with self._replacing:
            if self._shared and self._shared.current() != self._mapped_folder:
                folder, new = self._map(self._shared)
                use(new)
                self._mapped_folder, self.current = folder, new

    def _read(self, folder: Path) -> Roads:
        # In memory, or copying over the user's folder would change the roads mid-search.
        roads = Roads.load(folder, in_memory=True)
        check_timezone(self._timezone, roads)
        return roads

    def _map(self, shared: SharedCopy) -> tuple[Path, Roads]:
        with shared.pinned():
            folder = shared.current()
            roads = Roads.load(folder, in_memory=False)
        check_timezone(self._timezone, roads)
        return folder, roads


def no_map() -> Unsupported:
    return Unsupported("NO_MAP", "this server was started with --no-map.")


def check_timezone(timezone: str | None, roads: Roads) -> None:
    if timezone not in (None, roads.zone.key):
        message = f"is {timezone}, but the map's is {roads.zone.key}. Leave it unset."
        raise InvalidInput("BAD_SETTING", message, "timezone")
