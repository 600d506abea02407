"""Uplift models: `shunlu uplift train` and `shunlu uplift score`."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Unpack

from shunlu.api.destination import Destination
from shunlu.api.results import ModelLike, TableResult, TrainedModel, version_of
from shunlu.api.run import (
    Options,
    PathName,
    Run,
    TableLike,
    check_between,
    check_seed,
    names_of,
    source_of,
)
from shunlu.errors import InvalidInput
from shunlu.incentives.uplift.outliers import DEFAULT_QUANTILE
from shunlu.incentives.uplift.scoring import score_file
from shunlu.incentives.uplift_model import KIND
from shunlu.tables import TableSource
from shunlu.tasks import tasks_on

if TYPE_CHECKING:
    from shunlu.incentives.uplift.reading import TrialColumns


def train_uplift(
    data: TableLike,
    *,
    outcome: str,
    features: Sequence[str],
    treatment: str | None = None,
    dose: str | None = None,
    control: str | float | None = None,
    strata: Sequence[str] = (),
    categorical: Sequence[str] = (),
    redeemed: str | None = None,
    learner: Sequence[str] = (),
    observational: "TableLike | None" = None,
    time: str | None = None,
    later: "TableLike | None" = None,
    compare_rows: int | None = None,
    cap_quantile: float = DEFAULT_QUANTILE,
    seed: int = 0,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> TrainedModel:
    """Compares uplift learners on a campaign with a row for each user, and fits the best.

    `treatment` is the column of each user's arm, and `control` is the control arm's value.
    If the treatment is a number, name its column in `dose` instead, to fit a monotone curve whose
    reference is `control`, or else the least dose. `strata` are the columns within whose groups the
    treatment was randomised.

    `features` must have been known before the treatment. `observational` is a large log of a
    biased policy, to learn from too. The latest rows by the column `time`, or the table `later`,
    are a second test. With `out`, the model and its report are saved in that folder.
    """
    from shunlu.incentives.uplift.reading import TrialColumns, read_data

    run = Run(**options)
    to = Destination(run, out)
    check_between(compare_rows, 5_000, math.inf, "--compare-rows")
    check_between(cap_quantile, 0.9, 1, "--cap-quantile")
    check_seed(seed)
    roles = TrialColumns(
        treatment=_treatment_column(treatment, dose, control),
        control="0" if control is None else str(control),
        strata=names_of(strata),
        outcome=outcome,
        features=names_of(features),
        categorical=names_of(categorical),
        redeemed=redeemed,
        cap_quantile=cap_quantile,
        time=time,
        reading=run.reading(),
    )
    trial, later_trial = source_of(data, "data"), source_of(later, "later")
    if dose:
        unused = {"--learner": names_of(learner), "--compare-rows": compare_rows}
        for flag, value in (unused | {"--observational": observational is not None}).items():
            if value:
                message = "does not go with --dose, which has one model and compares no learners."
                raise InvalidInput("BAD_SETTING", message, flag)
        reference = None if control is None else str(control)
        return _train_doses(run, to, trial, roles, reference, later_trial, seed)
    if log := source_of(observational, "observational"):
        from shunlu.incentives.uplift.transfer.reading import read_both

        rows = read_both(trial, log, roles, later_trial)
    else:
        rows = read_data(trial, roles, later_trial)

    # Only now, so that a fault in the file is reported without the wait for econml.
    from shunlu.incentives.uplift import findings, learners, pipeline, transfer
    from shunlu.incentives.uplift.report import write_reports
    from shunlu.learning.importance import importance_line

    names = (transfer if log else learners).candidates(names_of(learner))
    run.say_lines(rows.notes)
    with run.progress("Training", pipeline.step_count(rows, names)) as advance:
        study = pipeline.train(
            rows,
            names,
            seed=seed,
            compared_rows=compare_rows,
            columns=roles.feature_columns(),
            advance=advance,
        )
    run.say()
    run.say_table(findings.arms_table(study.task))
    run.say()
    run.say_table(findings.learners_table(study.comparison, study.chosen))
    importance = importance_line(study.manifest.metrics["importance"])
    run.say_lines(["", *findings.findings(study), importance, "", findings.verdict(study)])
    artifact = findings.artifact_of(study)
    reports = partial(write_reports, study, f"Uplift in {outcome}, from {trial.name}")
    to.save(artifact, reports)
    return TrainedModel(run, artifact, reports)


def _treatment_column(treatment: str | None, dose: str | None, control: object) -> str:
    if not (column := treatment or dose) or (treatment and dose):
        message = "Give either --treatment, for arms, or --dose, for a treatment that is a number."
        raise InvalidInput("BAD_SETTING", message)
    if treatment and control is None:
        message = "is needed with --treatment, to name the control arm."
        raise InvalidInput("BAD_SETTING", message, "--control")
    return column


def _train_doses(
    run: Run,
    to: Destination,
    trial: TableSource,
    roles: "TrialColumns",
    control: str | None,
    later: TableSource | None,
    seed: int,
) -> TrainedModel:
    from shunlu.incentives.uplift.dose.reading import read_doses

    rows = read_doses(trial, roles, control, later)

    from shunlu.incentives.uplift.dose import findings, pipeline
    from shunlu.incentives.uplift.dose.report import write_reports
    from shunlu.learning.importance import importance_line

    run.say_lines(rows.notes)
    with run.progress("Training", pipeline.step_count(rows)) as advance:
        study = pipeline.train(rows, seed=seed, columns=roles.feature_columns(), advance=advance)
    run.say()
    run.say_table(findings.arms_table(study))
    importance = importance_line(study.manifest.metrics["importance"])
    run.say_lines(["", *findings.findings(study), importance, "", findings.verdict(study)])
    artifact = findings.artifact_of(study)
    title = f"Dose response of {roles.outcome} to {roles.treatment}, from {trial.name}"
    reports = partial(write_reports, study, title)
    to.save(artifact, reports)
    return TrainedModel(run, artifact, reports)


def score_uplift(
    data: TableLike,
    model: ModelLike,
    *,
    out: PathName | None = None,
    doses: Sequence[float] | str = (),
    ray: str | None = None,
    skip_checks: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Adds `uplift_<arm>`, `baseline_<outcome>` and any `redemption_<arm>` to each row.

    A model that was trained with `dose` takes any `doses` in the trial's range as its arms.
    It raises InvalidInput, and writes nothing, if a column differs from the model's training data,
    unless `skip_checks`. `ray` is the address of a Ray cluster to work on.
    """
    run = Run(**options)
    file, version = run.output(out), version_of(model, KIND)
    source, reading = source_of(data, "data"), run.reading(remembered=version.manifest.columns)
    names = names_of(doses if isinstance(doses, str) else map(str, doses))
    with tasks_on(ray) as tasks, run.progress("Scoring") as advance:
        scored = score_file(
            source, version, file, reading, tasks, advance, doses=names, skip_checks=skip_checks
        )
    run.say_lines(scored.notes)
    rows = f"{scored.row_count:,} rows"
    done = f"Wrote {rows} to {file}" if out else f"Scored {rows}"
    run.say(f"{done}, with {', '.join(scored.added)}.")
    return TableResult(run, file)
