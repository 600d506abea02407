"""Delivery times: training a model, and estimating a table of orders. See docs/eta.md."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from shunlu.api.destination import Destination
from shunlu.api.results import ModelLike, TableResult, TrainedModel, version_of
from shunlu.api.run import (
    Options,
    PathName,
    Run,
    TableLike,
    check_seed,
    names_of,
    path_of,
    source_of,
)
from shunlu.errors import InvalidInput
from shunlu.eta import batch, files
from shunlu.eta.features import attribute_keys
from shunlu.eta.model import KIND, DeliveryEstimate, EtaModel
from shunlu.eta.replay import events_of
from shunlu.eta.stages import stage_notes
from shunlu.eta.table_checks import absent_inputs, input_differences
from shunlu.models.input_checks import check_inputs
from shunlu.roads.network import Roads
from shunlu.zones import time_zone


def train_eta(
    deliveries: TableLike,
    *,
    features: Sequence[str] = (),
    categorical: Sequence[str] = (),
    couriers: "TableLike | None" = None,
    duty: "TableLike | None" = None,
    roads: PathName | None = None,
    learners: Sequence[str] = (),
    minutes: Sequence[int] | str = (2, 5, 10),
    plot: Sequence[str] = (),
    seed: int = 0,
    out: PathName | None = None,
    models: PathName | None = None,
    promote: bool = False,
    **options: Unpack[Options],
) -> TrainedModel:
    """Trains a model of each stage's time, the total and its p90, on finished deliveries.

    `deliveries` has merchant_id, placed_at and any of the later times. `features` are further
    columns to learn from, and `categorical` those of them whose numbers are categories. `couriers`
    has each order's candidates, `duty` the couriers on duty, and `roads` is a built map's folder.
    The `learners` are compared on a time split; the default is all. The report has on-time rates
    for `minutes`, and plots the waits of the merchants in `plot`.
    """
    from shunlu.eta.training import pipeline
    from shunlu.eta.training.attributes import check_keys, fit_attributes
    from shunlu.eta.training.examples import EtaSource
    from shunlu.eta.training.learners import usable_learners
    from shunlu.eta.training.report import write_reports
    from shunlu.learning.importance import importance_line

    run = Run(**options)
    to = Destination(run, out, models, promote)
    limits_min, plotted = _whole_minutes(minutes), list(map(str, names_of(plot)))
    check_seed(seed)
    keys, categories = list(dict.fromkeys(names_of(features))), names_of(categorical)
    check_keys(keys, categories)
    candidates, on_duty = source_of(couriers, "couriers"), source_of(duty, "duty")
    names, left_out = usable_learners(names_of(learners), candidates is not None)
    network = Roads.load(folder) if (folder := path_of(roads)) else None
    reading = run.reading(network.zone.key if network else "")
    files.check_renames(reading, candidates, on_duty, keys)
    table = source_of(deliveries, "deliveries")
    found, zone = files.read_deliveries(table, reading, candidates, features=keys)
    if absent := set(plotted) - {each.order.merchant_id for each in found}:
        raise InvalidInput("BAD_SETTING", f"{min(absent)!r} has no delivery.", "--plot")
    attributes = fit_attributes(found, keys, categories)
    source = EtaSource(
        attributes.deliveries,
        time_zone(zone or "UTC", "--timezone"),
        files.read_duty(on_duty, run.reading(zone)) if on_duty else [],
        network,
        attributes.schema,
        reading.renames,
    )
    with run.progress("Training", len(names) + 1) as advance:
        trained = pipeline.train(source, names, seed, advance)

    hint = "" if zone else " With no pickups and no --timezone, that is a guess."
    notes = [f"The model's zone is {source.zone.key}.{hint}", *attributes.notes]
    notes += [*trained.examples.notes(), *left_out]
    evaluation, artifact = trained.evaluation, trained.version.artifact
    run.say_lines([*notes, "Mean absolute error in seconds, on the test set (the latest 15%):"])
    run.say_table(evaluation.table())
    importance = importance_line(artifact.manifest.metrics["importance"])
    run.say_lines([*evaluation.summary(), importance, evaluation.verdict()])
    reports = partial(write_reports, trained, notes, limits_min, plotted)
    to.save(artifact, reports, holdouts=trained.holdouts())
    return TrainedModel(run, artifact, reports)


def predict_eta(
    orders: TableLike,
    model: ModelLike,
    *,
    history: "TableLike | None" = None,
    couriers: "TableLike | None" = None,
    duty: "TableLike | None" = None,
    roads: PathName | None = None,
    explain: bool = False,
    skip_checks: bool = False,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Adds each stage's time, the total and its p90 to a table of orders.

    `history` has deliveries to replay for real-time features, with `duty` if the model had that.
    `explain` adds each total's largest `contributions`. It stops if a column that the model learnt
    from is absent, mostly blank or far out of range, unless `skip_checks` is set.
    """
    run = Run(**options)
    file, past = run.output(out), source_of(history, "history")
    candidates, on_duty = source_of(couriers, "couriers"), source_of(duty, "duty")
    if on_duty and not past:
        raise InvalidInput("BAD_SETTING", "--duty needs --history.")
    trained = EtaModel(version_of(model, KIND))
    keys = attribute_keys(trained.manifest.features)
    reading = run.reading(trained.zone.key, remembered=files.remembered(trained.manifest.columns))
    # The renames that training took are allowed too, though the later times are not read.
    files.check_renames(reading, candidates, on_duty, keys, orders=files.ORDER_COLUMNS)
    network = Roads.load(folder) if (folder := path_of(roads)) else None
    table, by_row = files.read_orders(
        source_of(orders, "orders"),
        reading,
        candidates,
        keys,
        lambda order: trained.extract([order], network)[0],
    )
    rows = list(by_row.values())
    found = input_differences(trained, rows) | absent_inputs(trained, table)
    run.say_lines(check_inputs(found, table.path, skip_checks=skip_checks))
    events = list(events_of(files.read_deliveries(past, reading)[0])) if past else []
    events += files.read_duty(on_duty, reading) if on_duty else []
    results, estimates = batch.estimate_rows(trained, rows, events, explain=explain), {}
    for row, result in zip(by_row, results, strict=True):
        if isinstance(result, DeliveryEstimate):
            estimates[row] = result
        else:
            table.reject(row, InvalidInput(result.reason, str(result)))
    batch.write_estimates(file, table, trained, estimates)
    counted = f"{len(estimates):,} of {len(table):,} orders."
    run.say(f"Wrote {file}: estimates for {counted}" if out else f"Estimated {counted}")
    run.say_lines(stage_notes(trained.spans))
    run.say_lines(batch.fallback_notes(trained, [row.order for row in rows], [*estimates.values()]))
    return TableResult(run, file)


def _whole_minutes(minutes: Sequence[int] | str) -> list[int]:
    found = [str(each) for each in (names_of(minutes) if isinstance(minutes, str) else minutes)]
    if not found or not all(each.isdecimal() and len(each) < 5 for each in found):
        raise InvalidInput("BAD_SETTING", f"{minutes!r} is not a list such as 2,5,10.", "--minutes")
    return sorted(set(map(int, found)))
