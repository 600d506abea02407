"""A campaign of four hours that can be worked by hand, and processes that serve it."""

import h3.api.basic_int as h3
import numpy as np

from shunlu.experiments.running import Experiments
from shunlu.geo import Place
from shunlu.incentives.subsidy.dictionary import KIND, ClassLayout, Dictionary, Slots, SubsidyConfig
from shunlu.incentives.subsidy.ledger import Redemption
from shunlu.incentives.subsidy.quotes import Subsidies
from shunlu.models.live import ModelSnapshot
from shunlu.platform import Platform
from shunlu.store.sqlite import SqliteStore

HOUR_S, DAY_S = 3600, 86_400
START_S = 1_704_067_200  # 2024-01-01 00:00 UTC.
HOME, WORK, FAR_AWAY = Place(30.25, 120.15), Place(30.27, 120.17), Place(48.0, 2.0)


def cell(place, resolution=8):
    return h3.cell_to_parent(h3.latlng_to_cell(place.lat, place.lng, 8), resolution)


def dictionary(amount, name="subsidy/1", *, start_s=START_S, length_s=HOUR_S, budget=100.0):
    """From home to work gets the amount, and the rest of the town 1. Each reserve is 30.

    One rider in five orders.
    """
    slots = Slots(start_s, length_s, 4)
    layout = ClassLayout(
        area=np.unique([cell(HOME, 6), cell(WORK, 6)]),
        starts=2 * np.arange(5),
        origins=np.tile([0, cell(HOME)], 4),
        destinations=np.tile([0, cell(WORK)], 4),
    )
    terms = SubsidyConfig(slots=slots, resolution=8, amounts=(0.0, 1.0, amount), budget=budget)
    levels, costs = np.tile(np.uint8([1, 2]), 4), np.tile(np.float32([1, amount]) / 5, 4)
    return Dictionary(name, terms, layout, levels, np.full(4, 30.0), costs, np.zeros(8, bool))


class Process:
    """Its times are seconds from the campaign's start. It hears of others only when it is told."""

    def __init__(self, folder, promoted=None, now_s=0):
        self.promoted = promoted
        self.store = SqliteStore(folder, is_shared=True)
        platform = Platform(
            self.store, Experiments(self.store, START_S), self._models, lambda: None
        )
        self.subsidies = Subsidies(platform, START_S + now_s)

    def quote(self, time_s, now_s=None, origin=HOME, destination=WORK):
        now_s = time_s if now_s is None else now_s
        return self.subsidies.quote(origin, destination, START_S + time_s, START_S + now_s)

    def answer(self, *args, **kwargs):
        quote = self.quote(*args, **kwargs)
        return quote.reason or quote.amount

    def redeem(self, time_s, **amounts):
        sent = [Redemption(id, START_S + time_s, amount) for id, amount in amounts.items()]
        return self.subsidies.ledger.record(sent, START_S + time_s)

    def spend(self, now_s=0):
        self.subsidies.catch_up(START_S + now_s)
        spend = self.subsidies.budget_status(START_S + now_s).spend
        return spend.amount, spend.redemptions

    def before_next_write(self, rival):
        """So the rival wins a race: after this process has read, and before it writes."""

        def write(*args):
            del self.store.write_if_unchanged
            rival()
            return self.store.write_if_unchanged(*args)

        self.store.write_if_unchanged = write

    def _models(self):
        return ModelSnapshot({KIND: self.promoted})
