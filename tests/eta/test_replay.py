from math import isnan

from shunlu.eta.realtime import FEATURES
from shunlu.eta.replay import events_of, replay_features
from tests.eta.known_deliveries import START_S, delivery, order
from tests.eta.recent_events import row_of


def test_a_replay_shows_only_what_came_strictly_before():
    first = delivery(order("m", id="first"), 60, 240, 300, 400, 90)
    asked = [order("m", START_S + offset_s) for offset_s in (601, 600)]
    rows = replay_features(events_of([first]), [*map(row_of, asked)], set())
    waits_s = [row[list(FEATURES).index("merchant_recent_wait_s")] for row in rows]
    assert waits_s[0] == 300
    assert isnan(waits_s[1])
