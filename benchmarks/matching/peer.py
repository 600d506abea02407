"""The usual stack: Redis GEO, OSRM's table service in process, and LightGBM.

It runs under its own Python, and shares no code with shunlu. benchmarks/matching/usual_stack.py
starts it, and sends one JSON object a line. Each stage is tuned for speed: orders are split
by time in Redis, their details and direct rides wait in arrays, and the straight line is computed
in NumPy.
"""

import json
import sys
from time import perf_counter

import lightgbm
import numpy as np
import osrm
import redis

SLOT_S, ORDER_WINDOW_S, MAX_WAIT_S = 600, 900, 300
TOP_SPEED_MPS = 25
METRES_A_DEGREE = 111_195


class Stack:
    def __init__(self, osrm_file: str, socket: str, orders_file: str, model_file: str) -> None:
        self.router = osrm.OSRM(storage_config=osrm_file, use_shared_memory=False)
        self.redis = redis.Redis(unix_socket_path=socket)
        self.model = lightgbm.Booster(model_file=model_file)
        # Rows of pickup lng, lat; drop-off lng, lat; earliest_s, direct_s, direct_m, price_minor.
        self.orders = np.load(orders_file)
        slots = (self.orders[:, 4] // SLOT_S).astype(int)
        for slot in np.unique(slots).tolist():
            rows = np.flatnonzero(slots == slot).tolist()
            members = [value for row in rows for value in (*self.orders[row, :2].tolist(), row)]
            self.redis.geoadd(f"orders:{slot}", members)

    def match(self, ends: list[list[float]], window_s: list[float], size: int) -> dict[str, object]:
        laps_s = [perf_counter()]
        solo_s, solo_m = self._table(ends[:1], ends[1:])[:, 0]
        budget_s = max(solo_s / 3, 300)
        near = self._near(np.array(ends), window_s, solo_s + budget_s)
        laps_s.append(perf_counter())

        rides = self.orders[near]
        legs = (ends[0], rides[:, 0:2]), (rides[:, 0:2], rides[:, 2:4]), (rides[:, 2:4], ends[1])
        shortlist = near[np.argsort(sum(_straight_m(a, b) for a, b in legs))[:size]]
        laps_s.append(perf_counter())

        rides = self.orders[shortlist]
        approach_s, approach_m = self._table(ends[:1], rides[:, 0:2].tolist())
        onward_s, onward_m = self._table(rides[:, 2:4].tolist(), ends[1:])
        laps_s.append(perf_counter())

        earliest_s, ride_s, ride_m, price = rides[:, 4:].T
        detour_s = approach_s + ride_s + onward_s - solo_s
        with_m = approach_m + ride_m + onward_m
        early_s = earliest_s - window_s[0] - approach_s
        is_feasible = (detour_s <= budget_s) & (early_s >= -ORDER_WINDOW_S)
        is_feasible &= early_s <= window_s[1] - window_s[0] + MAX_WAIT_S
        columns = [detour_s, with_m - solo_m, solo_m / with_m, ride_m / with_m, approach_s]
        columns += [
            approach_m,
            onward_m,
            ride_s,
            ride_m,
            early_s.clip(0),
            (-early_s).clip(0),
            price,
        ]
        features = np.resize(columns, (self.model.num_feature(), len(rides))).T[is_feasible]
        scores = self.model.predict(features, num_threads=1) if is_feasible.any() else np.zeros(0)
        best = shortlist[is_feasible][np.argsort(-scores)[:20]]
        laps_s.append(perf_counter())
        stages_ms = (1000 * np.diff(laps_s)).tolist()
        return {"best": best.tolist(), "shortlist": shortlist.tolist(), "stages_ms": stages_ms}

    def _near(self, ends: np.ndarray, window_s: list[float], drive_s: float) -> np.ndarray:
        """Returns the orders in time whose pickups lie in the circle round the trip's ellipse."""
        from_s, until_s = window_s[0] - ORDER_WINDOW_S, window_s[1] + MAX_WAIT_S + drive_s
        lng, lat = ends.mean(axis=0).tolist()
        searches = self.redis.pipeline(transaction=False)
        for slot in range(int(from_s // SLOT_S), int(until_s // SLOT_S) + 1):
            radius_m = float(TOP_SPEED_MPS * drive_s / 2)
            searches.geosearch(f"orders:{slot}", longitude=lng, latitude=lat, radius=radius_m)
        near = np.array([int(member) for found in searches.execute() for member in found], int)
        # A pickup is reached no sooner than in a straight line at the top speed.
        soonest_s = _straight_m(ends[0], self.orders[near, 0:2]) / TOP_SPEED_MPS
        opens_s = self.orders[near, 4] - soonest_s
        return near[(from_s <= opens_s) & (opens_s <= window_s[1] + MAX_WAIT_S + drive_s / 4)]

    def _table(self, starts: list[list[float]], ends: list[list[float]]) -> np.ndarray:
        """Returns durations and distances, from one to many or from many to one."""
        if not starts or not ends:
            return np.zeros((2, 0))
        question = osrm.TableParameters(
            coordinates=[tuple(place) for place in starts + ends],
            sources=list(range(len(starts))),
            destinations=list(range(len(starts), len(starts) + len(ends))),
            annotations=["duration", "distance"],
            generate_hints=False,
        )
        question.skip_waypoints = True
        table = self.router.Table(question)
        cells = [
            [cell for row in table[name] for cell in row] for name in ("durations", "distances")
        ]
        return np.array(cells, float)


def _straight_m(a: object, b: object) -> np.ndarray:
    a, b = np.atleast_2d(a), np.atleast_2d(b)
    east = (a[:, 0] - b[:, 0]) * np.cos(np.radians(a[:, 1]))
    return METRES_A_DEGREE * np.hypot(east, a[:, 1] - b[:, 1])


if __name__ == "__main__":
    stack = Stack(*sys.argv[1:])
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(stack.match(**json.loads(line))), flush=True)
