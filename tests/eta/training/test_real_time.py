import numpy as np
import pytest

from shunlu.eta.batch import estimate_all
from shunlu.eta.model import EtaModel
from shunlu.eta.replay import events_of
from shunlu.eta.training import examples
from shunlu.eta.training.pipeline import train
from tests.eta.known_deliveries import START_S, ZONE, delivery, order


def in_spells(seed):
    """The time to accept is 60 s or 660 s, in random spells of 25 deliveries, 5 minutes apart."""
    is_busy = np.repeat(np.random.default_rng(seed).random(40) < 0.5, 25)
    return [
        delivery(order(id=f"o{n}", placed_s=START_S + 300 * n), 60 + 600 * busy, 60, 60, 60, 60)
        for n, busy in enumerate(is_busy.tolist())
    ]


def test_real_time_features_help_and_cost_nothing_when_they_are_missing(monkeypatch):
    def totals_s(events=()):
        return np.array([e.total_s for e in estimate_all(model, orders, None, events)])

    source, later = examples.EtaSource(in_spells(0), ZONE), in_spells(1)
    orders, actual_s = [d.order for d in later], [d.times_s[-1] - d.times_s[0] for d in later]
    model = EtaModel(train(source, ["linear", "lightgbm"]).version)
    without_s, live_s = totals_s(), totals_s(list(events_of(later)))
    assert np.abs(live_s - actual_s).mean() < 0.5 * np.abs(without_s - actual_s).mean()

    monkeypatch.setattr(examples.EtaSource, "events", lambda _: [])
    monkeypatch.setattr(examples, "_signals", lambda *_: frozenset(["placed"]))
    model = EtaModel(train(source, ["linear", "lightgbm"]).version)
    assert "real_time" not in model.config.feature_groups
    assert without_s == pytest.approx(totals_s(), rel=1e-4)
