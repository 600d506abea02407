"""Coupon plans: the commands under `shunlu coupons`."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias, Unpack

import msgspec
import numpy as np

from shunlu.api.destination import Destination
from shunlu.api.plans import EXCLUSION_FILES, Exclusions, LazyTableResult, TimeLike, time_s
from shunlu.api.results import ModelLike, Result, TableResult, version_of
from shunlu.api.run import (
    Options,
    PathName,
    Run,
    TableLike,
    check_between,
    check_choice,
    check_page,
    names_of,
    path_of,
    source_of,
)
from shunlu.errors import InvalidInput
from shunlu.incentives.coupons.dictionary import Campaign, check_ids
from shunlu.incentives.coupons.live_campaigns import closing_version
from shunlu.incentives.planning.audience import USER_ID, arm_numbers, best_rows, read_audience
from shunlu.incentives.planning.campaigns import shipping
from shunlu.incentives.planning.campaigns.eligibility import Exclusion, eligible, opted_out
from shunlu.incentives.planning.coupons import options as coupon_options
from shunlu.incentives.planning.coupons.goal import CITY, Goal, read_city_budgets
from shunlu.incentives.planning.coupons.plans import plan_columns, plan_dictionary, read_dictionary
from shunlu.incentives.uplift_model import KIND, UpliftModel
from shunlu.models.repository import Repository
from shunlu.tables import ReadOptions, check_output, write_table
from shunlu.tasks import tasks_on
from shunlu.units import DAY_S

Objective: TypeAlias = Literal["orders", "gmv", "roi"]
_Write: TypeAlias = Callable[[Path], None]


def allocate_coupons(
    table: TableLike,
    *,
    budget: float,
    objective: Objective | None = None,
    least_spend: float = 0,
    roi_floor: float = 0,
    order_margin: float | None = None,
    stock: Mapping[str, float] = {},
    city_budgets: "TableLike | None" = None,
    out: PathName | None = None,
    report: PathName | None = None,
    ray: str | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Chooses at most one coupon a user from a table of `user_id`, `coupon`, `gain` and `cost`.

    The plan has the most gain whose expected spend is within `budget`. `stock` limits how many of
    each coupon are handed out. The result's table has the chosen rows. `out` and `report` are
    files for that table and for the HTML report.
    """
    from shunlu.incentives.planning.coupons import allocation, summary

    run = Run(**options)
    _check_outputs(out, report)
    reading = run.reading()
    limits = least_spend, roi_floor, order_margin, stock, city_budgets
    goal = _goal(budget, objective, *limits, reading)
    with tasks_on(ray) as tasks:
        rows, choices = coupon_options.read_options(source_of(table, "table"), reading, goal)
        run.say_lines(notes := rows.summary())
        solved = allocation.allocate(allocation.feasible_options(choices, goal), goal, tasks)
    lines, verdict = summary.describe(choices, goal, solved)
    run.say_lines(lines)
    run.say_table(summary.coupon_rows(choices, solved.rows, summary.exact_totals(choices)))
    run.say(verdict)

    def write_plan(file: Path) -> None:
        rows.write_with(file, {}, np.bincount(solved.rows, minlength=len(rows)) > 0)

    def write_report(page: Path) -> None:
        from shunlu.incentives.planning.coupons.report import allocation_report

        allocation_report(choices, goal, solved.rows, [*lines, *notes], verdict).write(page)

    return _plan(run, write_plan, write_report, out, report)


def plan_coupons(
    users: TableLike,
    model: ModelLike,
    *,
    coupon: Mapping[str, float],
    budget: float,
    expected_spend: bool = False,
    objective: Objective | None = None,
    least_spend: float = 0,
    roi_floor: float = 0,
    order_margin: float | None = None,
    stock: Mapping[str, float] = {},
    city_budgets: "TableLike | None" = None,
    holdout: float | None = None,
    opt_out: "TableLike | None" = None,
    contacted: "TableLike | None" = None,
    cooling_off_days: float = 14,
    campaign: str = "",
    starts: TimeLike | None = None,
    ends: TimeLike | None = None,
    out: PathName | None = None,
    design: PathName | None = None,
    report: PathName | None = None,
    models: PathName | None = None,
    promote: bool = False,
    ray: str | None = None,
    skip_checks: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Spends a budget on the users whom an uplift model expects coupons to move most.

    `coupon` maps arms of the model to their face values. The real spend keeps to `budget` with 95%
    probability, or with `expected_spend` on average. The other limits are those of
    `allocate_coupons`. The result's table has `user_id`, `coupon`, `gain`, `cost` and `redemption`
    for each user who gets one, and its `figures` have the gain with its interval.

    A share `holdout` of the users get none, so that `report_campaign` can measure the plan from
    the new folder `design`, or from its dictionary. With `models`, the plan is added to that
    repository as the dictionary that GetCoupons serves from `starts` until `ends`. It raises
    InvalidInput if a column differs from the model's training data, unless `skip_checks`.
    """
    from shunlu.incentives.planning.coupons.budgeting import PROBABILITY
    from shunlu.incentives.planning.coupons.forecast import Forecast
    from shunlu.incentives.planning.coupons.planner import Planner

    run, folder = Run(**options), path_of(design)
    to = Destination(run, None, models, promote)
    _check_outputs(out, report)
    _check_amounts(coupon, "--coupon")
    check_between(holdout, 0, 0.9, "--holdout")
    if not coupon:
        raise InvalidInput("BAD_SETTING", "needs an arm and its face value.", "--coupon")
    if folder:
        shipping.check_design(folder, {"--out": path_of(out), "--report": path_of(report)})
    period = _period(run, campaign, starts, ends)
    learned = UpliftModel(version_of(model, KIND)).offering(coupon)
    arm_numbers(learned, list(coupon), "--coupon")  # A wrong name shows before a long read.
    reading = run.reading(remembered=learned.manifest.columns)
    if learned.is_money and (objective == "orders" or order_margin is not None):
        message = f"the model predicts {learned.outcome}, an amount, so it cannot count orders."
        flag = "--objective" if order_margin is None else "--order-margin"
        raise InvalidInput("BAD_SETTING", message, flag)
    objective = None if learned.is_money and objective == "gmv" else objective
    limits = least_spend, roi_floor, order_margin, stock, city_budgets
    goal = _goal(budget, objective, *limits, reading)

    needs_ids = bool(models or folder or holdout) or opt_out is not None or contacted is not None
    wanted = [replace(USER_ID, required=needs_ids), *coupon_options.VALUE_COLUMNS]
    wanted += [CITY] if goal.counts_cities else []
    source = source_of(users, "users")
    audience = read_audience(
        source, learned, reading, wanted, skip_checks=skip_checks, **EXCLUSION_FILES
    )
    known = coupon_options.options_of(audience, learned, coupon, goal)
    if models:
        check_ids(known.user_ids)
    notes = [*audience.table.summary(), *audience.notes, *coupon_options.model_notes(learned)]
    rules = Exclusions(opt_out, contacted, folder, period.starts_s, cooling_off_days)
    choices, lines = _eligible(known, rules.of(known.user_ids, reading))
    run.say_lines(notes := [*notes, *lines])

    has_ids = audience.table.has("user_id")
    is_held_out = shipping.holdout_of(choices, holdout if has_ids else 0, period)
    face_values = dict(zip(choices.coupons.names, map(float, coupon.values()), strict=True))
    with tasks_on(ray) as tasks:
        probability = None if expected_spend else PROBABILITY
        planner = Planner.of_model(learned, choices, face_values, probability, tasks)
        plan = planner.plan(goal, is_held_out)
    forecast = Forecast(choices, goal, plan, learned.outcome, probability, bool(learned.cautions))
    run.say_lines(forecast.lines())
    for table in forecast.tables():
        run.say_table(table)
    run.say(forecast.verdict())

    def write_plan(file: Path) -> None:
        write_table(file, plan_columns(choices, plan.rows, has_ids=has_ids))

    def write_report(page: Path) -> None:
        from shunlu.incentives.planning.coupons.report import plan_report

        plan_report(forecast, audience, notes).write(page, forecast.figures())

    result = _plan(run, write_plan, write_report, out, report)
    record = shipping.record_of(forecast, period, learned.control)
    folders = shipping.design_folders(folder, path_of(out), plan)
    for each in folders:
        shipping.write_design(each, record, choices, plan)
    if folders and len(plan.held_out):
        run.say(f"Recorded the holdout. Measure the plan with: shunlu campaign report {folders[0]}")
    if models:
        served = msgspec.structs.replace(
            period, face_values=[*face_values.values()], budget=goal.budget
        )
        to.save(shipping.with_record(plan_dictionary(served, known, plan), record))
        run.say(period)
    elif len(plan.held_out) and not folders:
        run.say("The holdout is not recorded. To measure the plan, give `design` or `models`.")
    return result


def publish_coupons(
    table: TableLike,
    *,
    models: PathName,
    promote: bool = False,
    coupon: Mapping[str, float] = {},
    budget: float | None = None,
    campaign: str = "",
    starts: TimeLike | None = None,
    ends: TimeLike | None = None,
    **options: Unpack[Options],
) -> Result:
    """Adds a table of `user_id` and `coupon` to a model repository, for GetCoupons to serve.

    With a `budget`, the campaign stops for new users before that is spent. `coupon` then maps each
    coupon to its face value, and a column `redemption` may give the probability that it is used.
    """
    run = Run(**options)
    _check_amounts(coupon, "--coupon")
    if budget is not None and not 0 <= budget < math.inf:
        raise InvalidInput("BAD_SETTING", "must be an amount of 0 or more.", "--budget")
    limit = None if budget is None else float(budget)
    period = msgspec.structs.replace(_period(run, campaign, starts, ends), budget=limit)
    rows, dictionary = read_dictionary(source_of(table, "table"), run.reading(), period, coupon)
    run.say_lines(rows.summary())
    if budget is not None and "redemption" not in dictionary.arrays:
        run.say("There is no column redemption, so each grant counts at its whole face value.")
    Destination(run, None, models, promote).save(dictionary)
    run.say(period)
    return Result(run)


def end_coupons(
    campaign: str, *, models: PathName, keep_granted: bool = False, **options: Unpack[Options]
) -> Result:
    """Ends one live campaign now, by promoting a version of it that has no users.

    With `keep_granted`, the users who were granted a coupon keep it until the planned end.
    """
    run, repository = Run(**options), Repository(Path(models).expanduser())
    closing = closing_version(repository, campaign, int(time.time()), keep_granted=keep_granted)
    Destination(run, None, models, promote=True).save(closing)
    if keep_granted:
        run.say("Users who were granted a coupon keep it until the campaign's planned end.")
    return Result(run)


def best_users(
    users: TableLike,
    model: ModelLike,
    *,
    count: int,
    arm: Sequence[str] = (),
    opt_out: "TableLike | None" = None,
    out: PathName | None = None,
    skip_checks: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Keeps the `count` users with the highest uplift, and adds their `arm`, `uplift` and `rank`.

    `arm` lists the arms to choose from, by default all. `opt_out` is a table of `user_id`.
    """
    run = Run(**options)
    check_between(count, 1, math.inf, "--count")
    file, learned = run.output(out), UpliftModel(version_of(model, KIND))
    reading = run.reading(remembered=learned.manifest.columns)
    source, refusals = source_of(users, "users"), source_of(opt_out, "opt_out")
    wanted = [replace(USER_ID, required=bool(refusals))]
    audience = read_audience(
        source, learned, reading, wanted, skip_checks=skip_checks, opt_out=[USER_ID]
    )
    table = audience.table
    ids = table.texts("user_id")
    exclusions = opted_out(refusals, reading, ids) if refusals else []
    rows, lines = eligible(ids, table.usable(), exclusions)
    arms, uplift = audience.best_arms(arm_numbers(learned, names_of(arm), "--arm"))
    ranked = best_rows(rows, uplift, count)
    ranks = np.bincount(ranked, np.arange(1, len(ranked) + 1), len(table)).astype(np.int64)
    only = ranks > 0
    added = {"arm": np.take(learned.arms, arms[only]), "uplift": uplift[only], "rank": ranks[only]}
    table.write_with(file, added, only)
    run.say_lines([*table.summary(), *audience.notes, *lines])
    if len(ranked) < count:
        run.say(f"Only {len(ranked):,} users have a positive predicted uplift.")
    done = f"Wrote {len(ranked):,} users to {file}" if out else f"Chose {len(ranked):,} users"
    run.say(f"{done}. Their uplifts add up to {uplift[only].sum(dtype=np.float64):,.1f}.")
    return TableResult(run, file)


def _check_outputs(out: PathName | None, report: PathName | None) -> None:
    if file := path_of(out):
        check_output(file)
    check_page(report, "--report")


def _check_amounts(amounts: Mapping[str, float], flag: str) -> None:
    if not isinstance(amounts, Mapping) or not all(isinstance(name, str) for name in amounts):
        raise InvalidInput("BAD_SETTING", 'must map names to amounts, as {"off_5": 5} does.', flag)
    for name, amount in amounts.items():
        if not 0 <= amount < math.inf:
            raise InvalidInput("BAD_SETTING", f"{name} needs an amount of 0 or more.", flag)
    if len({name.casefold() for name in amounts}) < len(amounts):
        raise InvalidInput("BAD_SETTING", "names a coupon twice.", flag)


def _goal(
    budget: float,
    objective: Objective | None,
    least_spend: float,
    roi_floor: float,
    order_margin: float | None,
    stock: Mapping[str, float],
    city_budgets: "TableLike | None",
    reading: ReadOptions,
) -> Goal:
    check_choice(objective, ("orders", "gmv", "roi"), "--objective")
    _check_amounts(stock, "--stock")
    source = source_of(city_budgets, "city_budgets")
    cities = read_city_budgets(source, reading) if source else None
    return Goal(budget, objective or "orders", least_spend, roi_floor, stock, cities, order_margin)


def _period(run: Run, name: str, starts: TimeLike | None, ends: TimeLike | None) -> Campaign:
    now_s = int(time.time())
    starts_s = time_s(starts, run.timezone, "--starts", now_s)
    ends_s = time_s(ends, run.timezone, "--ends", starts_s + 7 * DAY_S)
    if ends_s <= now_s:
        run.say("--ends has passed, so every user will be told that the campaign has expired.")
    if starts and ends_s <= starts_s:
        raise InvalidInput("BAD_TIME", "must be after --starts.", "--ends")
    return Campaign(name=name, starts_s=min(starts_s, ends_s), ends_s=ends_s)


def _eligible(
    known: coupon_options.Options, exclusions: Sequence[Exclusion]
) -> tuple[coupon_options.Options, list[str]]:
    if not exclusions:
        return known, []
    is_usable = np.bincount(known.users[known.usable], minlength=len(known.user_ids)) > 0
    users, lines = eligible(known.user_ids, is_usable, exclusions)
    if not len(users):
        raise InvalidInput("SMALL_AUDIENCE", " ".join([*lines, "No user remains."]))
    remains = np.bincount(users, minlength=len(is_usable)) > 0
    return replace(known, usable=known.usable & remains[known.users]), lines


def _plan(
    run: Run,
    write_plan: _Write,
    write_report: _Write,
    out: PathName | None,
    report: PathName | None,
) -> TableResult:
    if page := path_of(report):
        write_report(page)
    if file := path_of(out):
        write_plan(file)
        run.say(f"Wrote {file}.")
    return LazyTableResult(run, write_plan, lambda folder: write_report(folder / "report.html"))
