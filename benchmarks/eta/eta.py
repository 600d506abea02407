"""Delivery times on Sendy's given split: every model, the p90, and merchants left out."""

import zlib
from dataclasses import replace
from datetime import datetime

import lightgbm
import numpy as np

from benchmarks.eta.eta_data import NAIROBI, print_table, sendy
from benchmarks.workload import data_folder
from shunlu.eta.batch import estimate_all
from shunlu.eta.model import EtaModel
from shunlu.eta.replay import events_of
from shunlu.eta.stages import REACHED, spans_between
from shunlu.eta.training.comparison import compare
from shunlu.eta.training.examples import EtaSource, examples_of
from shunlu.eta.training.learners import usable_learners
from shunlu.eta.training.pipeline import refit
from shunlu.learning.boosting import boost
from shunlu.learning.bootstrap import bootstrap_mean

SPANS = spans_between(range(REACHED + 1))
HEADER = ["MAE, s", *(span.name for span in SPANS)]
EVERY_LEARNER, _ = usable_learners((), has_couriers=False)
# The targets are set against these errors of a plain LightGBM on this split.
TARGET_S = np.array([417, 469, 441, 524, 1140])


def actual_s(deliveries):
    times_s = np.array([each.times_s for each in deliveries])
    return np.column_stack([times_s[:, span.end] - times_s[:, span.start] for span in SPANS])


def trained(deliveries):
    """Yields the model that `eta train` keeps, and then each learner by itself."""
    examples = examples_of(EtaSource(deliveries, NAIROBI))
    kept = compare(examples, EVERY_LEARNER, 0, lambda: None)
    for each in (kept, *(replace(kept, chosen=[name] * len(SPANS)) for name in EVERY_LEARNER)):
        yield EtaModel(refit(examples, each, 0).version)


def predicted_s(model, deliveries, events=()):
    """Returns the stages, the total, its p50 and its p90."""
    found = estimate_all(model, [each.order for each in deliveries], None, events)
    return np.array([[*e.stages_s, e.total_s, e.total_p50_s, e.total_p90_s] for e in found])


def plain_lightgbm_s(known, asked):
    """Fits 200 default trees with L1 loss to the file's columns and the merchant as a category."""
    codes = {id: code for code, id in enumerate({d.order.merchant_id: 0 for d in known})}

    def row(order):
        local = datetime.fromtimestamp(order.placed_s, NAIROBI)
        return (
            *(
                codes.get(order.merchant_id, np.nan),
                local.hour + local.minute / 60,
                local.weekday(),
            ),
            *(order.pickup.lat, order.pickup.lng, order.dropoff.lat, order.dropoff.lng),
            *(order.distance_m, order.temperature_c, order.precipitation_mm),
        )

    train, rows = (np.array([row(each.order) for each in part]) for part in (known, asked))
    datasets = (lightgbm.Dataset(train, y, categorical_feature=[0]) for y in actual_s(known).T)
    boosters = (boost(each, 200, objective="l1", learning_rate=0.05) for each in datasets)
    return np.column_stack([booster.predict(rows) for booster in boosters])


def errors_s(estimates_s, deliveries):
    return np.abs(estimates_s[..., : len(SPANS)] - actual_s(deliveries))


def means(name, errors):
    return [name, *(f"{mean:,.1f}" for mean in errors.mean(axis=0))]


def intervals(name, errors):
    return [name, *(f"{bootstrap_mean(column):,.1f}" for column in errors.T)]


def every_model(known, asked):
    model, *alone = trained(known)
    kept_s = predicted_s(model, asked)
    kept, plain = errors_s(kept_s, asked), errors_s(plain_lightgbm_s(known, asked), asked)
    replayed_s = predicted_s(model, asked, list(events_of(asked)))
    print(f"{len(asked):,} test rows. Kept: {model.config.learners}\n")
    rows = [
        means("global median", errors_s(np.median(actual_s(known), axis=0), asked)),
        means("plain LightGBM, the target", TARGET_S[None]),
        means("plain LightGBM, trained here", plain),
        *(
            means(name, errors_s(predicted_s(each, asked), asked))
            for name, each in zip(EVERY_LEARNER, alone, strict=True)
        ),
        intervals("**kept**, as `eta predict` gives it", kept),
        ["kept, against the target", *(f"{x:+.1%}" for x in kept.mean(axis=0) / TARGET_S - 1)],
        intervals("kept, less plain LightGBM trained here", kept - plain),
        means("kept, with real-time features (`--history`)", errors_s(replayed_s, asked)),
    ]
    print_table(HEADER, rows)
    print("Target: no stage over +1%, and the total below 0%.\n")
    covers = (
        [name, *(f"{bootstrap_mean(actual_s(asked)[:, -1] <= each[:, at]):.1%}" for at in (-2, -1))]
        for name, each in (("`eta predict`", kept_s), ("with `--history`", replayed_s))
    )
    print_table(["the total is covered by", "p50", "p90 (target: 86 to 94%)"], covers)


def merchants_left_out(known, asked):
    def is_left_out(delivery):
        return zlib.crc32(delivery.order.merchant_id.encode()) % 4 == 0

    known = [each for each in known if not is_left_out(each)]
    asked = [each for each in asked if is_left_out(each)]
    kept = errors_s(predicted_s(next(trained(known)), asked), asked)
    median = errors_s(np.median(actual_s(known), axis=0), asked)
    print(f"A quarter of the merchants left out of training: their {len(asked):,} test rows.\n")
    rows = (
        means("global median", median),
        means("kept", kept),
        intervals("gain (target: above 0)", median - kept),
    )
    print_table(HEADER, rows)


if __name__ == "__main__":
    data = data_folder(__doc__)
    parts = sendy(data, "train"), sendy(data, "test")
    every_model(*parts)
    merchants_left_out(*parts)
