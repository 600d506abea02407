"""The traffic of one server process, whose searches only note the speeds that they are given."""

import numpy as np

from shunlu.live_traffic.checks import GivenWaySpeeds
from shunlu.live_traffic.map_speeds import SpeedsByMap
from shunlu.live_traffic.speeds import SpeedRows
from shunlu.live_traffic.stored_updates import StoredUpdates
from shunlu.live_traffic.updater import TrafficUpdate, TrafficUpdater
from tests.high_street import TOWN

NOW_S = 1_800_000_000.0
HIGH_STREET, SIDE_STREET = 1, 2
_DIRECTIONS = {"both": (True, True), "forward": (True, False), "backward": (False, True)}


def update(ways=(), pairs=(), lasts_s=None, now_s=NOW_S, **fields):
    """A way is (id, direction, km/h), and a pair is (two letters, km/h)."""
    by_way = GivenWaySpeeds(
        np.int64([way[0] for way in ways]),
        np.bool_([_DIRECTIONS[way[1]] for way in ways]).reshape(-1, 2),
        np.float32([way[2] for way in ways]),
    )
    nodes = np.int64([list(map(ord, pair[0])) for pair in pairs]).reshape(-1, 2)
    by_pair = SpeedRows("node_pairs", nodes, np.float32([pair[1] for pair in pairs]))
    return TrafficUpdate(by_way, by_pair, None if lasts_s is None else now_s + lasts_s, **fields)


def times_s(speeds, roads=TOWN.roads):
    """Returns the measured seconds by segment, each named by the letters at its ends."""
    streets, found = roads.streets, {}
    for at, segment in enumerate(speeds.segments.tolist() if speeds else ()):
        first, end = streets.shape_starts[segment // 2 :][:2].tolist()
        name = "".join(map(chr, streets.node_id[[first, end - 1]]))
        found[name[::-1] if segment % 2 else name] = float(speeds.measured_s[at].round())
    return found


class Process:
    def __init__(self, store, now_s=NOW_S, roads=TOWN.roads):
        self.roads = roads
        self.updates = StoredUpdates(store, now_s)
        self.speeds = SpeedsByMap(self.updates)
        self.updater = TrafficUpdater(store, self.speeds, lambda now_s: self.build(now_s))
        self.searched = None
        self.builds = 0

    def build(self, now_s):
        speeds = self.speeds.live_speeds(self.roads, now_s)
        self.builds += speeds is not self.searched
        self.searched = speeds

    def send(self, now_s=NOW_S, **fields):
        return self.updater.update(update(now_s=now_s, **fields), self.roads, now_s)

    def times_s(self, now_s=NOW_S):
        self.updates.catch_up(now_s)
        self.updater.refresh(now_s)
        return times_s(self.searched, self.roads)
