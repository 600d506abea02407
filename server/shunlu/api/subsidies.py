"""Subsidies by origin, destination and time: the commands under `shunlu subsidy`."""

import math
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack
from zoneinfo import ZoneInfo

import numpy as np

from shunlu.api.destination import Destination
from shunlu.api.plans import LazyTableResult, TimeLike, time_s
from shunlu.api.results import ModelLike, TableResult, TrainedModel, version_of
from shunlu.api.run import (
    Options,
    PathName,
    Run,
    TableLike,
    check_between,
    check_seed,
    path_of,
    source_of,
)
from shunlu.errors import InvalidInput
from shunlu.incentives.planning.subsidy.clock import campaign_slots
from shunlu.incentives.planning.subsidy.features import query_features
from shunlu.incentives.planning.subsidy.queries import (
    open_queries,
    read_answered,
    read_outcomes,
    read_pois,
    read_queries,
)
from shunlu.incentives.subsidy.cells import MAX_RESOLUTION, MIN_RESOLUTION
from shunlu.incentives.subsidy.dictionary import MAX_AMOUNT, MAX_CAMPAIGN_DAYS
from shunlu.models.repository import Repository
from shunlu.tables import Source, write_table

if TYPE_CHECKING:
    from shunlu.incentives.planning.subsidy.allocation import SpendTarget
    from shunlu.incentives.planning.subsidy.campaign import SubsidyCampaign
    from shunlu.incentives.planning.subsidy.control import PlanResult
    from shunlu.incentives.planning.subsidy.elasticity import Elasticity


def subsidy_features(
    queries: TableLike,
    *,
    history: "TableLike | None" = None,
    pois: "TableLike | None" = None,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Adds point-in-time features to each query, for `train_uplift`.

    Their statistics come from the log `history`, by default the queries themselves. `pois` is a
    table of points of interest.
    """
    run = Run(**options)
    written, reading = run.output(out), run.reading("")
    source, zone = open_queries(source_of(queries, "queries"), reading)
    past = file = read_queries(source)
    if log := source_of(history, "history"):
        past = read_queries(open_queries(log, source.options, "history")[0])
    places = source_of(pois, "pois")
    points = read_pois(places, reading) if places else None
    found = query_features(file.queries, past.queries, zone, points)
    if blank := [name for name, values in found.items() if np.isnan(values).all()]:
        run.say(f"Left out {', '.join(blank)}. They need earlier days, and `ordered` for orders.")
    added = {name: file.by_row(values) for name, values in found.items() if name not in blank}
    file.rows.table.write_with(written, added)
    done = f"Wrote {written}" if out else "Added the features"
    run.say(f"{done}, with hours in {zone.key}. For `shunlu uplift train`:")
    run.say(f"  --features {','.join(added)}")
    return TableResult(run, written)


def plan_subsidies(
    queries: TableLike,
    model: ModelLike,
    *,
    budget: float | None = None,
    rate: float | None = None,
    start: TimeLike | None = None,
    days: int = 7,
    reserve: float = 2.0,
    holdout: float = 0.05,
    pois: "TableLike | None" = None,
    slot_minutes: int = 60,
    resolution: int = 8,
    min_queries: int = 30,
    models: PathName | None = None,
    promote: bool = False,
    skip_checks: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Forecasts each class from past queries, and chooses its subsidy in each slot of a campaign.

    Give `budget`, or `rate` as a share of the fares. `model` is an uplift model whose arms are
    amounts. The result's table has a row for each class in each slot. With `models`, the plan is
    added to that repository, for GetSubsidy. It raises InvalidInput if a feature differs from the
    model's training data, unless `skip_checks`.

    A share `holdout` of the classes, drawn anew in each slot, get nothing. They are the control
    group of `report_subsidies`.
    """
    from shunlu.incentives.planning.subsidy.campaign import SubsidyCampaign, interrupted_version
    from shunlu.incentives.planning.subsidy.control import Controller
    from shunlu.incentives.planning.subsidy.control_group import draw_control
    from shunlu.incentives.planning.subsidy.forecast import Forecaster, describe, recent

    run = Run(**options)
    to = Destination(run, None, models, promote)
    _check_classes(resolution, min_queries, holdout)
    if not (target := _target(budget, rate)):
        raise InvalidInput("BAD_SETTING", "Give --budget or --rate.")
    elasticity = _elasticity(model)
    source, zone = _open_for(elasticity, queries, run)
    from_s = time_s(start, zone.key, "--start", time.time())
    slots = campaign_slots(from_s, days, slot_minutes, zone)
    file = read_queries(source)
    is_used = recent(file.queries, slots, zone)
    history = file.queries[is_used]
    run.say_lines(describe(history, zone))
    run.say_lines(f"Caution: {caution}" for caution in elasticity.model.cautions)
    probabilities = elasticity.of_file(file, source_of(pois, "pois"), skip_checks=skip_checks)
    with run.progress("Planning"):
        forecaster = Forecaster(slots, zone, resolution, min_queries)
        forecast, _ = forecaster.forecast(history, probabilities[is_used], elasticity.amounts)
        controller = Controller(forecast, target, reserve, draw_control(forecast, holdout))
        campaign = SubsidyCampaign(controller, resolution, zone)
        planned = campaign.controller.plan()
    run.say_lines(campaign.outlook(planned))
    result = _plan(run, campaign, planned)
    if to.models:
        if promote and (running := interrupted_version(Repository(to.models), slots, time.time())):
            run.say(f"{running} has slots to serve before this starts, so --promote is ignored.")
            to.promote = False
        to.save(campaign.artifact(planned))
    return result


def replan_subsidies(
    queries: TableLike,
    *,
    models: PathName,
    spent: float = 0.0,
    budget: float | None = None,
    rate: float | None = None,
    at: TimeLike | None = None,
    promote: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Corrects the promoted campaign of `models` by its queries so far, and plans the rest again.

    `queries` has `subsidy` and `ordered`. `spent` is GetSpend's figure, and `budget` or `rate`
    changes the target. The new plan is added to the repository, and is the result's table.
    """
    from shunlu.incentives.planning.subsidy.campaign import promoted_campaign
    from shunlu.incentives.planning.subsidy.feedback import Observed

    run, target = Run(**options), _target(budget, rate)
    if not 0 <= spent <= MAX_AMOUNT:
        raise InvalidInput("BAD_SETTING", f"{spent:g} is not from 0 to {MAX_AMOUNT:g}.", "--spent")
    campaign, running = promoted_campaign(Repository(Path(models).expanduser()))
    campaign = campaign.with_target(target) if target else campaign
    now_s = time_s(at, campaign.zone.key, "--at", time.time())
    first = campaign.next_slot(now_s)
    source, _ = open_queries(source_of(queries, "queries"), run.reading(campaign.zone.key))
    observed = Observed.of(read_outcomes(source), campaign.slots, now_s)
    with run.progress("Planning"):
        planned = campaign.controller.replan(running, observed, first, spent)
    run.say_lines([*campaign.review(observed, planned, first), *campaign.outlook(planned, first)])
    result = _plan(run, campaign, planned)
    Destination(run, None, models, promote).save(campaign.artifact(planned))
    return result


def report_subsidies(
    queries: TableLike,
    *,
    models: PathName,
    version: int | None = None,
    margin: float | None = None,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Measures a campaign against its control group, from its queries with `subsidy` and `ordered`.

    The campaign is the promoted one of `models`, or that of `version`. `margin` is the share of a
    fare that you keep before subsidy, and gives the ROI. The result's table has a row for each
    measure, with its 95% confidence interval. With `out`, the report is saved in that folder.
    """
    from shunlu.incentives.planning.subsidy.campaign import promoted_campaign, stored_campaign
    from shunlu.incentives.planning.subsidy.effect import measure
    from shunlu.incentives.planning.subsidy.effect_report import EffectReport

    run, folder = Run(**options), _report_folder(out)
    check_between(margin, 0, 1, "--margin")
    check_between(version, 1, math.inf, "--version")
    repository = Repository(Path(models).expanduser())
    campaign, plan = (
        stored_campaign(repository, version) if version else promoted_campaign(repository)
    )
    source, _ = open_queries(source_of(queries, "queries"), run.reading(campaign.zone.key))
    report = EffectReport(campaign, measure(campaign, plan, read_answered(source)), margin)
    run.say_lines(report.lines())
    run.say_table(report.rows())
    run.say(report.verdict())
    if folder:
        report.save(folder)
        run.say(f"Wrote {folder / 'report.html'} and report.json.")
    return LazyTableResult(run, partial(write_table, columns=report.columns()), report.save)


def backtest_subsidies(
    queries: "TableLike | None" = None,
    model: ModelLike | None = None,
    *,
    budget: float | None = None,
    rate: float | None = None,
    days: int = 7,
    period: int = 6,
    bias: float = 0.2,
    shock: float = 0.3,
    queries_a_day: int = 10_000,
    seed: int = 0,
    reserve: float = 2.0,
    holdout: float = 0.05,
    pois: "TableLike | None" = None,
    slot_minutes: int = 60,
    resolution: int = 8,
    min_queries: int = 30,
    out: PathName | None = None,
    skip_checks: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Runs six subsidy policies over the last `days`, and compares their spend and added revenue.

    Without `queries`, the market is simulated. With them, `model` stands for the truth. The
    result's table has a row for each policy. With `out`, the report is saved in that folder.
    """
    from shunlu.incentives.planning.subsidy import report
    from shunlu.incentives.planning.subsidy.backtest import Backtest, last_days, modelled_scenario
    from shunlu.incentives.planning.subsidy.forecast import Forecaster
    from shunlu.simulator import subsidy_market, subsidy_week

    run, target = Run(**options), _target(budget, rate)
    _check_classes(resolution, min_queries, holdout)
    check_between(days, 1, MAX_CAMPAIGN_DAYS, "--days")
    check_between(period, 1, math.inf, "--period")
    check_between(bias, -0.9, 2, "--bias")
    check_between(shock, 0, 0.9, "--shock")
    check_between(queries_a_day, 100, 200_000, "--queries-a-day")
    check_seed(seed)
    folder = _report_folder(out)
    elasticity = _elasticity(model) if model else None
    if queries is None:
        zone = subsidy_market.ZONE
        start_s = subsidy_market.midnight_s(subsidy_week.START)
        slots = campaign_slots(start_s, days, slot_minutes, zone)
        with run.progress("Simulating"):
            scenario = subsidy_week.simulated_scenario(seed, days, queries_a_day, shock, elasticity)
        setting = f"A simulated market, whose demand is up or down by {shock:.0%} each day."
    elif elasticity and model:
        source, zone = _open_for(elasticity, queries, run)
        file = read_queries(source)
        slots = last_days(file.queries, days, slot_minutes, zone)
        probabilities = elasticity.of_file(file, source_of(pois, "pois"), skip_checks=skip_checks)
        scenario = modelled_scenario(file.queries, probabilities, elasticity.amounts, slots, zone)
        truth = "the model" if isinstance(model, TrainedModel) else Path(model).resolve().name
        setting = f"The queries of {source.path.name}, with {truth} taken as the truth."
    else:
        raise InvalidInput("BAD_SETTING", "Your own queries need --model, to stand for the truth.")
    setting += f" The planner's order probabilities are biased by {bias:+.0%}."
    if holdout:
        setting += f" Its plans keep {holdout:.1%} of the classes as a control group."

    with run.progress("Backtesting"):
        forecaster = Forecaster(slots, zone, resolution, min_queries)
        played = Backtest(scenario.biased(bias), forecaster, seed)
        target = target or played.default_target()
        outcomes = played.compare(target, period, reserve, holdout)
    figures = {"simulated": queries is None, "seed": seed, "bias": bias, "holdout": holdout}
    figures |= report.figures_of(played, target, outcomes)
    write_reports = partial(report.write_reports, figures=figures, setting=setting)
    run.say_lines([setting, report.describe_target(figures)])
    run.say_table(report.summary(figures))
    run.say(report.verdict(figures))
    if folder:
        write_reports(folder)
        run.say(f"Wrote {folder / 'report.html'} and report.json.")
    write_policies = partial(write_table, columns=report.policy_columns(figures))
    return LazyTableResult(run, write_policies, write_reports)


def _report_folder(out: PathName | None) -> Path | None:
    if (folder := path_of(out)) and (folder.is_file() or (folder / "manifest.json").exists()):
        raise InvalidInput("BAD_OUTPUT", f"{out} is a file or a model. Name a new folder.", "--out")
    return folder


def _check_classes(resolution: int, min_queries: int, holdout: float) -> None:
    check_between(holdout, 0, 0.5, "--holdout")
    check_between(resolution, MIN_RESOLUTION, MAX_RESOLUTION, "--resolution")
    check_between(min_queries, 1, math.inf, "--min-queries")


def _target(budget: float | None, rate: float | None) -> "SpendTarget | None":
    from shunlu.incentives.planning.subsidy.allocation import SpendTarget

    if budget is not None and rate is not None:
        raise InvalidInput("BAD_SETTING", "Give --budget or --rate, not both.")
    return None if budget is None and rate is None else SpendTarget(budget or 0.0, rate or 0.0)


def _elasticity(model: ModelLike) -> "Elasticity":
    from shunlu.incentives.planning.subsidy.elasticity import Elasticity
    from shunlu.incentives.uplift_model import KIND

    return Elasticity.of(version_of(model, KIND))


def _open_for(elasticity: "Elasticity", queries: TableLike, run: Run) -> tuple[Source, ZoneInfo]:
    reading = run.reading("", remembered=elasticity.model.manifest.columns)
    return open_queries(source_of(queries, "queries"), reading, features=elasticity.model.columns())


def _plan(run: Run, campaign: "SubsidyCampaign", planned: "PlanResult") -> TableResult:
    lines = list(run.notes)

    def write_reports(folder: Path) -> None:
        from shunlu.incentives.planning.subsidy.plan_report import write_report

        write_report(folder, campaign, planned, lines)

    def write_plan(file: Path) -> None:
        write_table(file, campaign.columns(planned))

    return LazyTableResult(run, write_plan, write_reports)
