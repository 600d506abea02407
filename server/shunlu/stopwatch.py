from time import perf_counter

from shunlu._native import STAGES, FeasibleMatches


class Stopwatch:
    """The time that each stage of one request took."""

    __slots__ = ("_last_s", "stage_s", "started_s")

    def __init__(self) -> None:
        self.stage_s: dict[str, float] = {}
        self.started_s = self._last_s = perf_counter()

    def total_s(self) -> float:
        return perf_counter() - self.started_s

    def lap(self, stage: str) -> None:
        now_s = perf_counter()
        self.stage_s[stage] = now_s - self._last_s
        self._last_s = now_s

    def lap_search(self, fits: FeasibleMatches) -> None:
        """The native search times its own stages. The rest of the lap went on the cover."""
        self.lap("cover")
        native_s = fits.stage_s
        self.stage_s["cover"] -= sum(native_s)
        self.stage_s.update(zip(STAGES, native_s, strict=True))
