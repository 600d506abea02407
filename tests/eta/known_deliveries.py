"""Deliveries whose every stage is known in advance.

accept 60 s, to_pickup 240 s, handover 90 s. The ride takes a second for each 5 m. The wait is
120 s at the merchants 0 to 2, who sell tea, and 600 s at 3 to 5, who sell 美食.
"""

from datetime import datetime
from functools import cache
from itertools import accumulate
from math import nan
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from shunlu.eta.model import EtaModel
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.replay import Delivery
from shunlu.eta.training.examples import EtaSource
from shunlu.eta.training.pipeline import train
from shunlu.geo import Place

ZONE = ZoneInfo("Asia/Shanghai")
START_S = datetime(2026, 3, 2, 12, tzinfo=ZONE).timestamp()  # A Monday.
HERE, THERE = Place(30.25, 120.15), Place(30.35, 120.25)


def order(merchant="0", placed_s=START_S, **fields):
    is_slow = merchant in ("3", "4", "5")
    usual = {"pickup": THERE if is_slow else HERE, "goods_type": "美食" if is_slow else "tea"}
    return DeliveryOrder(
        **{"id": "o", "merchant_id": merchant, "placed_s": placed_s} | usual | fields
    )


def delivery(of, *stages_s):
    return Delivery(of, tuple(accumulate(stages_s, initial=of.placed_s)))


def lacking(each, *milestones):
    times_s = (nan if at in milestones else time_s for at, time_s in enumerate(each.times_s))
    return replace(each, times_s=tuple(times_s))


def deliveries(count=360, seed=0, delay_s=0):
    """One every 10 minutes. `delay_s` is the mean of an exponential delay at the door."""
    random, found = np.random.default_rng(seed), []
    for n in range(count):
        merchant, distance_m = random.integers(6), 1000.0 * int(random.integers(1, 5))
        placed = order(str(merchant), START_S + 600 * n, id=f"o{n}", distance_m=distance_m)
        wait_s, handover_s = 600 if merchant > 2 else 120, 90 + random.exponential(delay_s)
        found.append(delivery(placed, 60, 240, wait_s, distance_m / 5, handover_s))
    return found


@cache
def trained():
    return train(EtaSource(deliveries(), ZONE), ["linear", "lightgbm"])


@cache
def model():
    return EtaModel(trained().version)
