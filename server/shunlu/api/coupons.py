"""Coupon plans: the commands under `shunlu coupons`."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from shunlu.api.destination import Destination
from shunlu.api.plans import LazyTableResult, TimeLike, time_s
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
from shunlu.incentives.coupons.dictionary import Campaign
from shunlu.incentives.planning.audience import USER_ID, arm_numbers, best_rows, read_audience
from shunlu.incentives.planning.campaigns.eligibility import eligible, opted_out
from shunlu.incentives.planning.coupons import options as coupon_options
from shunlu.incentives.planning.coupons.goal import CITY, Goal, read_city_budgets
from shunlu.incentives.planning.coupons.plans import plan_columns, plan_dictionary, read_dictionary
from shunlu.incentives.uplift_model import KIND, UpliftModel
from shunlu.tables import ReadOptions, check_output, write_table
from shunlu.tasks import Tasks, tasks_on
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
    run = Run(**options)
    _check_outputs(out, report)
    reading = run.reading()
    goal = _goal(budget, objective, least_spend, roi_floor, stock, city_budgets, reading)
    with tasks_on(ray) as tasks:
        rows, choices = coupon_options.read_options(source_of(table, "table"), reading, goal)
        chosen, write_report = _solve(run, choices, goal, rows.summary(), tasks)

    def write_plan(file: Path) -> None:
        rows.write_with(file, {}, np.bincount(chosen, minlength=len(rows)) > 0)

    return _plan(run, write_plan, write_report, out, report)


def plan_coupons(
    users: TableLike,
    model: ModelLike,
    *,
    coupon: Mapping[str, float],
    budget: float,
    objective: Objective | None = None,
    least_spend: float = 0,
    roi_floor: float = 0,
    stock: Mapping[str, float] = {},
    city_budgets: "TableLike | None" = None,
    campaign: str = "",
    starts: TimeLike | None = None,
    ends: TimeLike | None = None,
    out: PathName | None = None,
    report: PathName | None = None,
    models: PathName | None = None,
    promote: bool = False,
    ray: str | None = None,
    skip_checks: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Spends a budget on the users whom an uplift model expects coupons to move most.

    `coupon` maps arms of the model to their face values, and the limits are those of
    `allocate_coupons`. The result's table has `user_id`, `coupon`, `gain`, `cost` and `redemption`
    for each user who gets one. With `models`, the plan is added to that repository as the
    dictionary that GetCoupons serves from `starts` until `ends`. It raises InvalidInput if a column
    differs from the model's training data, unless `skip_checks`.
    """
    run = Run(**options)
    to = Destination(run, None, models, promote)
    _check_outputs(out, report)
    _check_amounts(coupon, "--coupon")
    if not coupon:
        raise InvalidInput("BAD_SETTING", "needs an arm and its face value.", "--coupon")
    period = _period(run, campaign, starts, ends)
    learned = UpliftModel(version_of(model, KIND))
    reading = run.reading(remembered=learned.manifest.columns)
    if objective == "orders" and learned.is_money:
        message = f"the model predicts {learned.outcome}, an amount, so it cannot count orders."
        raise InvalidInput("BAD_SETTING", message, "--objective")
    objective = objective or ("gmv" if learned.is_money else "orders")
    goal = _goal(budget, objective, least_spend, roi_floor, stock, city_budgets, reading)

    wanted = [replace(USER_ID, required=bool(models)), coupon_options.ORDER_VALUE]
    wanted += [CITY] if goal.counts_cities else []
    with tasks_on(ray) as tasks:
        source = source_of(users, "users")
        audience = read_audience(source, learned, reading, wanted, skip_checks=skip_checks)
        choices = coupon_options.options_of(audience, learned, coupon, goal)
        notes = [*audience.table.summary(), *audience.notes, *coupon_options.cost_note(learned)]
        chosen, write_report = _solve(run, choices, goal, notes, tasks)
    has_ids = audience.table.has("user_id")

    def write_plan(file: Path) -> None:
        write_table(file, plan_columns(choices, chosen, has_ids=has_ids))

    plan = _plan(run, write_plan, write_report, out, report)
    if models:
        to.save(plan_dictionary(period, choices, chosen))
        run.say(period)
    return plan


def publish_coupons(
    table: TableLike,
    *,
    models: PathName,
    promote: bool = False,
    campaign: str = "",
    starts: TimeLike | None = None,
    ends: TimeLike | None = None,
    **options: Unpack[Options],
) -> Result:
    """Adds a table of `user_id` and `coupon` to a model repository, for GetCoupons to serve."""
    run = Run(**options)
    period = _period(run, campaign, starts, ends)
    rows, dictionary = read_dictionary(source_of(table, "table"), run.reading(), period)
    run.say_lines(rows.summary())
    Destination(run, None, models, promote).save(dictionary)
    run.say(period)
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
    stock: Mapping[str, float],
    city_budgets: "TableLike | None",
    reading: ReadOptions,
) -> Goal:
    check_choice(objective, ("orders", "gmv", "roi"), "--objective")
    _check_amounts(stock, "--stock")
    source = source_of(city_budgets, "city_budgets")
    cities = read_city_budgets(source, reading) if source else None
    return Goal(budget, objective or "orders", least_spend, roi_floor, stock, cities)


def _period(run: Run, name: str, starts: TimeLike | None, ends: TimeLike | None) -> Campaign:
    now_s = int(time.time())
    starts_s = time_s(starts, run.timezone, "--starts", now_s)
    ends_s = time_s(ends, run.timezone, "--ends", starts_s + 7 * DAY_S)
    if ends_s <= now_s:
        run.say("--ends has passed, so every user will be told that the campaign has expired.")
    if starts and ends_s <= starts_s:
        raise InvalidInput("BAD_TIME", "must be after --starts.", "--ends")
    return Campaign(name=name, starts_s=min(starts_s, ends_s), ends_s=ends_s)


def _solve(
    run: Run, choices: coupon_options.Options, goal: Goal, notes: list[str], tasks: Tasks
) -> tuple[NDArray[np.intp], _Write]:
    """Returns the chosen options, and the function that writes the report to a file."""
    from shunlu.incentives.planning.coupons import allocation, summary

    run.say_lines(notes)
    feasible = allocation.feasible_options(choices, goal)
    solved = allocation.allocate(feasible, goal, tasks)
    has_cautions = any(note.startswith("Caution:") for note in notes)
    lines, verdict = summary.describe(choices, goal, solved, has_cautions=has_cautions)
    run.say_lines(lines)
    run.say_table(summary.coupon_rows(choices, solved))
    run.say(verdict)

    def write_report(file: Path) -> None:
        from shunlu.incentives.planning.coupons import report

        report.write_report(file, choices, feasible, goal, solved, [*lines, *notes], verdict)

    return solved.rows, write_report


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
