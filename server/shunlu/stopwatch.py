from collections.abc import Iterable, Sequence
from time import perf_counter

from shunlu._native import STAGES


class Stopwatch:
    """The time that each stage of one request, or of one batch, took."""

    __slots__ = ("_last_s", "stage_s", "started_s")

    def __init__(self) -> None:
        self.stage_s: dict[str, float] = {}
        self.started_s = self._last_s = perf_counter()

    def total_s(self) -> float:
        return perf_counter() - self.started_s

    def lap(self, stage: str) -> None:
        now_s = perf_counter()
        self.stage_s[stage] = self.stage_s.get(stage, 0) + now_s - self._last_s
        self._last_s = now_s

    def lap_searches(self, native_s: Sequence[float]) -> None:
        """The native searches time their own stages. The rest of the lap went on the cover."""
        self.lap("cover")
        self.stage_s["cover"] -= sum(native_s)
        self.add(zip(STAGES, native_s, strict=True))

    def add(self, laps: Iterable[tuple[str, float]]) -> None:
        stage_s = self.stage_s
        for stage, lap_s in laps:
            stage_s[stage] = stage_s.get(stage, 0) + lap_s

    def skip(self) -> None:
        """Leaves the time since the last lap out of every stage."""
        self._last_s = perf_counter()
