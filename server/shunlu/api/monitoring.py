"""Judges served rankers by the logs: their inputs, and their shadows."""

from pathlib import Path
from typing import Unpack

import numpy as np

from shunlu.api.results import TableResult
from shunlu.api.run import Options, PathName, Run, check_page, path_of
from shunlu.errors import InvalidInput
from shunlu.events.logs import LogReader
from shunlu.learning.drift_report import (
    FeatureDrift,
    drift_report,
    drift_table,
    drift_verdict,
    feature_drifts,
)
from shunlu.matching.ranking.features import CALENDAR, CONTEXT, is_users_own
from shunlu.matching.ranking.learned import LearnedRanker, check_supplied
from shunlu.matching.training.examples import FeatureSource
from shunlu.matching.training.shadow import compare_with_served
from shunlu.model_kinds import model_registry
from shunlu.models.input_checks import differences
from shunlu.models.repository import RANKER, split_reference
from shunlu.tables import write_table


def check_model(
    model: str,
    *,
    models: PathName,
    logs: PathName,
    scene: str | None = None,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Compares a ranker's training data with the latest requests in a server's logs.

    `model` is `NAME/VERSION`, or a name for its promoted version, or else its newest. The table has
    a row for each feature, whose `fault` is empty unless its values look wrong. `out` is a page.
    """
    run = Run(**options)
    check_page(out)
    registry, (name, number) = model_registry(path_of(models)), split_reference(model)
    promoted = registry.repository.state(name).promoted[-1:]
    version = registry.checked(name, number or next(iter(promoted), None))
    if version.manifest.kind != RANKER:
        message = (
            f"{version} is no ranker, and only searches are logged. A server exports its drift as "
            "shunlu_feature_drift, and the commands that score a file check that file."
        )
        raise InvalidInput("BAD_MODEL", message)
    ranker, reader = LearnedRanker(version), LogReader(path_of(logs), needs_events=False)
    scene = scene or version.manifest.data.get("scene") or _scene_served(reader, name)
    source = FeatureSource.of(reader, registry.repository)
    check_supplied(str(version), ranker.model.features, source.names(scene))
    rows, requests = source.recent_rows(scene, "rank > 0")
    columns = dict(zip(ranker.schema.names, rows.matrix(ranker.schema).T, strict=True))
    # Recent requests share their hour and their day, which is no drift.
    columns = {name: values for name, values in columns.items() if name not in CALENDAR}
    # Habits and real-time features change by themselves.
    given = {n: values for n, values in columns.items() if n in CONTEXT or is_users_own(n)}
    faults = differences(version.manifest.inputs, given) | {
        name: f"{name} is missing from every logged request."
        for _, name, is_expected, _, _ in ranker.monitor.checks
        if is_expected and np.isnan(given[name]).all()
    }
    drifts = feature_drifts(version.manifest.inputs, columns, faults)
    kind = "simulated requests" if reader.simulated else "requests"
    title = f"{version} on the last {requests.max() + 1:,} {kind} of {scene}"
    verdict = drift_verdict(str(version), drifts)
    run.say(f"{title}:")
    run.say_table(drift_table(drifts))
    run.say_lines([*faults.values(), verdict])

    def write_reports(folder: Path) -> None:
        figures = {each.feature: each._asdict() for each in drifts}
        drift_report(title, verdict, drifts).save(folder, figures)

    by_field = {name: [getattr(each, name) for each in drifts] for name in FeatureDrift._fields}
    write_table(file := run.output(None), by_field)
    result = TableResult(run, file, write_reports)
    if out:
        result.write_report(out)
    return result


def compare_shadow(
    model: str,
    *,
    logs: PathName,
    complete: bool = False,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Compares a shadow with the ranker that served beside it, on a server's logs.

    `model` is the shadow's `NAME/VERSION`, or a name for its latest shadow. The table has a row
    for each figure, with its 95% confidence interval. `out` is a page.
    """
    run = Run(**options)
    check_page(out)
    reader = LogReader(path_of(logs), complete=complete, needs_events=False)
    found = compare_with_served(reader, model)
    title = f"{found.shadow} in the shadow of {found.served}"
    title += " (simulated)" if reader.simulated else ""
    run.say(f"{title}:")
    run.say_table(found.table())
    run.say_lines([*found.notes(), found.verdict()])
    estimates = found.estimates()
    ends = {
        end: [getattr(each, end) for each in estimates.values()] for end in ("value", "low", "high")
    }
    write_table(file := run.output(None), {"figure": list(estimates), **ends})
    result = TableResult(run, file, lambda folder: found.report(title).save(folder, found))
    if out:
        result.write_report(out)
    return result


def _scene_served(logs: LogReader, name: str) -> str:
    """Returns the scene that a ranker of this name has served most, or else the name."""
    served = "SELECT mode(scene) FROM responses WHERE starts_with(ranker, $name || '/')"
    return logs.one(served, name=name) or name
