"""Promotion, shadowing and rollback. A version must load before it takes any role."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from shunlu.errors import InvalidInput
from shunlu.models.repository import RANKER, Manifest, PromotionState, Repository, Version


class Listed(NamedTuple):
    name: str
    version: int
    role: str
    summary: str
    problem: str


class Promotion(NamedTuple):
    version: int
    notes: Sequence[str] = ()
    """They say what it replaces and what keeps serving, where versions can serve together."""


class Succession(NamedTuple):
    """It says which of the serving versions stay beside a newly promoted one."""

    kept: tuple[int, ...] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class ModelRegistry:
    """Each change returns the version that then has the role, or 0 for none."""

    repository: Repository
    check: Callable[[Version], object]
    """It raises InvalidInput for a version that could not serve."""
    succession: Callable[[Version, Sequence[int]], Succession] = lambda *_: Succession()
    """It takes the version to promote and the others that serve, and may refuse."""
    details: Callable[[str, int], list[str]] = lambda *_: []
    """It adds to the summary of a version in the list."""

    def versions(self, failures: Mapping[str, str] = {}) -> Iterator[Listed]:
        """Lists every version. `failures` says which ones a server could not load, and why."""
        for name in self.repository.names():
            for number in self.repository.numbers(name):
                try:
                    state = self.repository.state(name)
                    parts = _summary(self.repository.manifest(name, number))
                    summary = ", ".join([*parts, *self.details(name, number)])
                except InvalidInput as error:
                    yield Listed(name, number, "broken", "", str(error))
                else:
                    role = state.role_of(number)
                    key = f"{name} shadow" if role == "shadow" else f"{name}/{number}"
                    key = name if state.promoted[-1:] == (number,) else key
                    yield Listed(name, number, role, summary, failures.get(key, ""))

    def promote(self, name: str, number: int | None) -> Promotion:
        """Promotes that version, or else the newest."""
        version = self.checked(name, number)
        chosen = version.number
        notes: list[str] = []

        def promoted(state: PromotionState) -> PromotionState:
            kept, said = self.succession(version, [n for n in state.serving if n != chosen])
            notes.extend(said)
            history = (
                state.promoted if state.promoted[-1:] == (chosen,) else (*state.promoted, chosen)
            )
            beside = _before(state, len(history) - 1) | ({len(history) - 1: kept} if kept else {})
            shadow = None if state.shadow == chosen else state.shadow
            return replace(state, promoted=history, shadow=shadow, beside=beside)

        self.repository.change_state(name, promoted)
        return Promotion(chosen, notes)

    def shadow(self, name: str, number: int | None) -> int:
        version = self.checked(name, number)
        if version.manifest.kind != RANKER:
            raise InvalidInput("BAD_MODEL", f"{name} is no ranker, and only one has a shadow.")
        self.repository.change_state(name, lambda state: replace(state, shadow=version.number))
        return version.number

    def end_shadow(self, name: str) -> int:
        self.repository.find(name)
        self.repository.change_state(name, lambda state: replace(state, shadow=None))
        return 0

    def roll_back(self, name: str) -> int:
        def earlier(state: PromotionState) -> PromotionState:
            if not state.promoted:
                raise InvalidInput("BAD_MODEL", f"no version of {name} is promoted.")
            for number in state.promoted[-2:-1]:
                self.checked(name, number)
            history = state.promoted[:-1]
            return replace(state, promoted=history, beside=_before(state, len(history)))

        self.repository.find(name)
        return (0, *self.repository.change_state(name, earlier).promoted)[-1]

    def checked(self, name: str, number: int | None) -> Version:
        """Loads that version, or else the newest, and checks that it could serve."""
        version = self.repository.load(name, self.repository.find(name, number))
        self.check(version)
        return version


def _before(state: PromotionState, index: int) -> dict[int, tuple[int, ...]]:
    return {at: numbers for at, numbers in state.beside.items() if at < index}


def _summary(manifest: Manifest) -> list[str]:
    parts = [str(manifest.parameters.get("ranker", manifest.kind))]
    parts += [
        f"{count:,} {name.replace('_', ' ')}"
        for name, count in manifest.data.items()
        if type(count) is int
    ][:1]
    match manifest.metrics.get("ndcg_at_5_gain"):
        case {"value": float(gain)}:
            parts.append(f"NDCG@5 {gain:+.3f} on the rule")
    if manifest.data.get("simulated") is True:
        parts.append("simulated")
    return parts
