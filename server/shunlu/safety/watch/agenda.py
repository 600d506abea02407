import threading
from collections import OrderedDict


class Agenda:
    """Trips that fall due a fixed time after they were noted, so upkeep never walks them all."""

    def __init__(self, delay_s: float) -> None:
        self._delay_s = delay_s
        self._noted_s: OrderedDict[str, float] = OrderedDict()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._noted_s)

    def __contains__(self, id: str) -> bool:
        return id in self._noted_s

    def note(self, id: str, now_s: float) -> None:
        """One that is on the agenda keeps its place."""
        with self._lock:
            self._noted_s.setdefault(id, now_s)

    def put_off(self, id: str, now_s: float) -> None:
        with self._lock:
            self._noted_s[id] = now_s
            self._noted_s.move_to_end(id)

    def drop(self, id: str) -> None:
        with self._lock:
            self._noted_s.pop(id, None)

    def take_due(self, now_s: float, limit: int) -> list[str]:
        due: list[str] = []
        with self._lock:
            while self._noted_s and len(due) < limit:
                id, noted_s = next(iter(self._noted_s.items()))
                if now_s < noted_s + self._delay_s:
                    break
                del self._noted_s[id]
                due.append(id)
        return due
