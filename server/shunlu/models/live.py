"""Hot-reloads models: keeps a server's checked and warm versions in step with its repository."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from shunlu.errors import InvalidInput
from shunlu.models.repository import PromotionState, Repository, Version, split_reference

log = logging.getLogger(__name__)

Stamps = frozenset[tuple[Path, int, int, int]]
Wanted = TypeVar("Wanted")


@dataclass(frozen=True)
class ModelSnapshot:
    """An immutable set of loaded models, so that a request sees one consistent set."""

    serving: Mapping[str, object] = field(default_factory=dict)
    """A promoted model's key is its name, and a pinned model's is `name/version`."""
    shadows: Mapping[str, object] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)
    """This says why a model did not load, by the same keys or `name shadow`."""
    beside: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    """These earlier versions serve beside a name's promoted one, the newest first."""

    def find(self, name: str, kind: type[Wanted]) -> Wanted | None:
        found = self.serving.get(name)
        return found if isinstance(found, kind) else None

    def find_all(self, name: str, kind: type[Wanted]) -> list[Wanted]:
        found = self.serving.get(name), *self.beside.get(name, ())
        return [each for each in found if isinstance(each, kind)]

    def find_shadow(self, name: str, kind: type[Wanted]) -> Wanted | None:
        found = self.shadows.get(name)
        return found if isinstance(found, kind) else None


class LiveModels:
    """`prepare` makes a version ready to serve, or raises InvalidInput."""

    def __init__(self, repository: Repository, prepare: Callable[[Version], object]) -> None:
        self.repository = repository
        self.prepare = prepare
        self.loaded = ModelSnapshot()
        self._ready: dict[tuple[str, int], tuple[Stamps, object]] = {}
        self._watched: dict[tuple[str, int], Stamps] = {}
        self._signature: object = None

    def refresh(self, references: Iterable[str]) -> ModelSnapshot:
        """Returns the same snapshot if nothing has changed. It is not thread-safe."""
        pinned = sorted({each for each in references if split_reference(each)[1] is not None})
        signature = pinned, _stamps(self.repository.folder.glob("*/state.json"))
        # The versions' own files are watched too, since they may only be half copied.
        has_changed = any(self._stamps_of(*key) != was for key, was in self._watched.items())
        if has_changed or signature != self._signature:
            self.loaded, self._signature = self._load(pinned), signature
        return self.loaded

    def _load(self, pinned: list[str]) -> ModelSnapshot:
        earlier, self._ready, self._watched = self._ready, {}, {}
        serving: dict[str, object] = {}
        shadows: dict[str, object] = {}
        failures: dict[str, str] = {}
        beside: dict[str, tuple[object, ...]] = {}

        def usable(key: str, name: str, number: int) -> object:
            stamps = self._watched.setdefault((name, number), self._stamps_of(name, number))
            known = self._ready.get((name, number)) or earlier.get((name, number))
            if not known or known[0] != stamps:
                try:
                    known = stamps, self.prepare(self.repository.load(name, number))
                except InvalidInput as error:
                    failures.setdefault(key, str(error))
            # What is in memory outlives damage to its files.
            if known:
                self._ready[name, number] = known
            return known and known[1]

        names = {
            *self.repository.names(),
            *(key for key in self.loaded.serving if "/" not in key),
        }
        for name in sorted(names):
            try:
                state = self._state(name)
            except InvalidInput as error:
                failures[name], state = str(error), PromotionState()
            for at, promoted in reversed(list(enumerate(state.promoted))):
                if ready := usable(name, name, promoted):
                    others = (usable(f"{name}/{n}", name, n) for n in state.beside.get(at, ()))
                    serving[name], beside[name] = ready, tuple(filter(None, others))
                    break
            if name in failures and name not in serving:
                serving[name] = self.loaded.serving.get(name)
                beside[name] = self.loaded.beside.get(name, ())
            if state.shadow:
                shadows[name] = usable(f"{name} shadow", name, state.shadow)
        for reference in pinned:
            name, number = split_reference(reference)
            serving[reference] = usable(reference, name, number or 0)
        for key, why in failures.items() - self.loaded.failures.items():
            log.error("model not loaded", extra={"model": key, "why": why})
        return ModelSnapshot(_present(serving), _present(shadows), failures, beside)

    def _state(self, name: str) -> PromotionState:
        # A roll-back leaves a state behind, so none at all means that files are being moved.
        has_gone = not (self.repository.folder / name / "state.json").exists()
        if has_gone and name in self.loaded.serving:
            raise InvalidInput("BAD_MODEL", f"{name}/state.json has gone.")
        return self.repository.state(name)

    def _stamps_of(self, name: str, number: int) -> Stamps:
        return _stamps((self.repository.folder / name / str(number)).glob("*"))


def _stamps(files: Iterable[Path]) -> Stamps:
    stamps = set()
    with suppress(OSError):
        for file in files:
            with suppress(OSError):
                stat = file.stat()
                stamps.add((file, stat.st_ino, stat.st_ctime_ns, stat.st_size))
    return frozenset(stamps)


def _present(found: Mapping[str, object]) -> dict[str, object]:
    return {key: ready for key, ready in found.items() if ready}
