from dataclasses import replace
from unittest.mock import patch

import msgspec
import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.models.folder import open_model
from shunlu.models.live import ModelSnapshot
from shunlu.safety.classifier import sigmoid
from shunlu.safety.conversation import Conversation, Party, message
from shunlu.safety.settings import WatchSettings
from shunlu.safety.training.deviation.examples import (
    example_of,
)
from shunlu.safety.watch.detector import AlertDetector
from shunlu.safety.watch.deviation import FEATURES, DeviationModel
from shunlu.safety.watch.trip import WatchedTrip
from shunlu.safety.watch.watches import PointReport
from tests.safety.watch.rides import START_S, TURNING_BACK, drive, judged, stop, watching
from tests.safety.watch.samples import FORMAT_1, sample_model

DETECTOR = AlertDetector(WatchSettings())
FAR_BACK = drive((0, 0), (210, 2100), (810, -3900))


def test_the_contributions_of_a_tree_alert_sum_to_its_log_odds():
    (alert,) = judged(FAR_BACK, model=sample_model("trees"))
    assert sigmoid(sum(r.contribution for r in alert.reasons)) == pytest.approx(alert.chance, 1e-4)


def test_a_networks_alert_gives_the_rules_figures():
    (alert,) = judged(FAR_BACK, model=sample_model("network"))
    assert (alert.reasons[0].code, alert.source) == ("LOST_S", sample_model("network").name)


def test_a_row_knows_only_what_had_been_said_by_its_window():
    trip = WatchedTrip.starting("t", START_S, [stop(5000)])
    trip.add_points(0, drive(*TURNING_BACK))
    trip.add_conversation(Conversation((message(Party.RIDER, START_S + 400, "你怎么绕路"),)))
    rows = example_of(trip, DETECTOR, None).rows
    # At 18.2 a window from 210 s, the score passes 60 at 270 s. Nine windows come before 400 s.
    assert rows[:, FEATURES.index("chat_rider_route_doubt")].tolist() == [0] * 9 + [1] * 8
    assert np.isnan(rows[:, FEATURES.index("calls_total_s")]).all()


def test_the_rules_stand_in_visibly_for_a_model_that_fails_or_does_not_load(tmp_path):
    model, failure = sample_model("trees"), InvalidInput("BAD_MODEL", "it failed.")
    for i, loaded in enumerate(
        [ModelSnapshot({"deviation": model}), ModelSnapshot(failures={"deviation": "?"})]
    ):
        with (
            watching(tmp_path / str(i), models=lambda loaded=loaded: loaded) as watches,
            patch.object(model, "log_odds", side_effect=failure),
        ):
            watches.start("t", [stop(5000)], START_S, START_S)
            news = watches.report("t", PointReport(FAR_BACK), START_S + 810)
        assert (news.source, news.fallbacks) == ("rules", ["MODEL_FAILED"])
        assert [alert.source for alert in news.raised] == ["rules"]


def test_a_model_of_other_features_is_refused():
    version = open_model(FORMAT_1 / "network", "deviation")
    manifest = msgspec.structs.replace(version.manifest, features=list(FEATURES[::-1]))
    with pytest.raises(InvalidInput, match="other features"):
        DeviationModel(replace(version, manifest=manifest))
