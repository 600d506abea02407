import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shunlu.cli import coupon_flags as flags
from shunlu.cli import options
from shunlu.cli.destination import Destination
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags
from shunlu.cli.terminal import echo, print_lines, print_table
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.incentives.coupons.dictionary import Campaign
    from shunlu.incentives.planning.coupons.allocation import Allocation
    from shunlu.incentives.planning.coupons.goal import Goal
    from shunlu.incentives.planning.coupons.options import Options
    from shunlu.tasks import Tasks

app = typer.Typer(no_args_is_help=True, help="Spend a budget on coupons.")

_WEEK_S = 7 * 86_400


@app.command()
@option_groups
def allocate(
    table: Annotated[Path, Argument(metavar="OPTIONS", help="user_id, coupon, gain and cost.")],
    budget: flags.Budget,
    out: options.OutTable,
    objective: flags.Objective = None,
    least_spend: flags.LeastSpend = 0,
    roi_floor: flags.RoiFloor = 0,
    stock: flags.Stock = None,
    city_budgets: flags.CityBudgets = None,
    report: flags.Report = None,
    ray: options.Ray = None,
    *,
    read: ReadFlags,
) -> None:
    """Choose at most one coupon a user from a table of options, and write the chosen rows."""
    import numpy as np

    from shunlu.incentives.planning.coupons.goal import Goal, read_city_budgets
    from shunlu.incentives.planning.coupons.options import read_options
    from shunlu.tables import check_output
    from shunlu.tasks import tasks_on

    check_output(out)
    options.check_page(report)
    reading = read.options()
    cities = read_city_budgets(city_budgets, reading) if city_budgets else None
    stocks = flags.amounts(stock, "--stock")
    goal = Goal(budget, objective or "orders", least_spend, roi_floor, stocks, cities)
    with tasks_on(ray) as tasks:
        rows, choices = read_options(
            table, reading, by_city=cities is not None, by_value=goal.counts_money
        )
        chosen = _solve(choices, goal, rows.summary(), report, tasks).rows
    rows.write_with(out, {}, np.bincount(chosen, minlength=len(rows)) > 0)
    echo(f"Wrote {out}.")


@app.command()
@option_groups
def plan(
    users: flags.Users,
    model: flags.Model,
    coupon: Annotated[list[str], Option(help="An arm and its face value.", metavar="ARM=VALUE")],
    budget: flags.Budget,
    out: Annotated[Path | None, Option(help="A table of the plan.", metavar="FILE")] = None,
    models: Annotated[
        Path | None, Option(help="Publish to this repository.", metavar="DIR")
    ] = None,
    promote: options.Promote = False,
    campaign: flags.Campaign = "",
    starts: flags.Starts = None,
    ends: flags.Ends = None,
    objective: flags.Objective = None,
    least_spend: flags.LeastSpend = 0,
    roi_floor: flags.RoiFloor = 0,
    stock: flags.Stock = None,
    city_budgets: flags.CityBudgets = None,
    report: flags.Report = None,
    ray: options.Ray = None,
    *,
    read: ReadFlags,
) -> None:
    """From an uplift model and users to a plan, and to the dictionary that GetCoupons serves."""
    from shunlu.incentives.planning.audience import USER_ID, read_audience
    from shunlu.incentives.planning.coupons.goal import Goal, read_city_budgets
    from shunlu.incentives.planning.coupons.options import CITY, ORDER_VALUE, cost_note, options_of
    from shunlu.incentives.planning.coupons.plans import plan_columns, plan_dictionary
    from shunlu.incentives.uplift_model import UpliftModel
    from shunlu.tables import check_output, write_table
    from shunlu.tasks import tasks_on

    if not models and (promote or not out):
        raise InvalidInput("BAD_SETTING", "Give --out FILE, or --models DIR to publish, or both.")
    if out:
        check_output(out)
    options.check_page(report)
    period = _campaign(campaign, starts, ends, read.timezone or "UTC")
    reading, learned = read.options(), UpliftModel.open(model)
    if objective == "orders" and learned.is_money:
        message = f"the model predicts {learned.outcome}, an amount, so it cannot count orders."
        raise InvalidInput("BAD_SETTING", message, "--objective")
    cities = read_city_budgets(city_budgets, reading) if city_budgets else None
    aim = objective or ("gmv" if learned.is_money else "orders")
    goal = Goal(budget, aim, least_spend, roi_floor, flags.amounts(stock, "--stock"), cities)

    wanted = [replace(USER_ID, required=bool(models)), ORDER_VALUE, *[CITY] * bool(city_budgets)]
    with tasks_on(ray) as tasks:
        audience = read_audience(users, learned, reading, wanted)
        face_values = flags.amounts(coupon, "--coupon")
        choices = options_of(
            audience, learned, face_values, by_city=cities is not None, by_value=goal.counts_money
        )
        notes = [*audience.table.summary(), *audience.notes, *cost_note(learned)]
        chosen = _solve(choices, goal, notes, report, tasks).rows
    if out:
        write_table(out, plan_columns(choices, chosen, has_ids=audience.table.has("user_id")))
        echo(f"Wrote {out}.")
    if models:
        Destination(None, models, promote).save(plan_dictionary(period, choices, chosen))
        echo(period)


@app.command("publish")
@option_groups
def publish_plan(
    table: Annotated[Path, Argument(metavar="PLAN", help="user_id and coupon.")],
    models: options.Repository,
    promote: options.Promote = False,
    campaign: flags.Campaign = "",
    starts: flags.Starts = None,
    ends: flags.Ends = None,
    *,
    read: ReadFlags,
) -> None:
    """Make any table of users and their coupons the dictionary that GetCoupons serves."""
    from shunlu.incentives.planning.coupons.plans import read_dictionary

    period = _campaign(campaign, starts, ends, read.timezone or "UTC")
    rows, dictionary = read_dictionary(table, read.options(), period)
    print_lines(rows.summary())
    Destination(None, models, promote).save(dictionary)
    echo(period)


@app.command()
@option_groups
def best(
    users: flags.Users,
    model: flags.Model,
    count: flags.Count,
    out: options.OutTable,
    arm: flags.Arms = None,
    opt_out: flags.OptOut = None,
    *,
    read: ReadFlags,
) -> None:
    """Write the K users whom a message moves most, with their arm, uplift and rank."""
    import numpy as np

    from shunlu.incentives.planning.audience import USER_ID, arm_numbers, best_rows, read_audience
    from shunlu.incentives.planning.campaigns.eligibility import eligible, opted_out
    from shunlu.incentives.uplift_model import UpliftModel
    from shunlu.tables import check_output

    check_output(out)
    learned, reading = UpliftModel.open(model), read.options()
    wanted = [replace(USER_ID, required=bool(opt_out))]
    audience = read_audience(users, learned, reading, wanted, opt_out=[USER_ID])
    table = audience.table
    ids = table.texts("user_id")
    rows, lines = eligible(ids, table.usable(), opted_out(opt_out, reading, ids) if opt_out else [])
    arms, uplift = audience.best_arms(arm_numbers(learned, arm or (), "--arm"))
    ranked = best_rows(rows, uplift, count)
    ranks = np.bincount(ranked, np.arange(1, len(ranked) + 1), len(table)).astype(np.int64)
    only = ranks > 0
    added = {"arm": np.take(learned.arms, arms[only]), "uplift": uplift[only], "rank": ranks[only]}
    table.write_with(out, added, only)
    print_lines([*table.summary(), *audience.notes, *lines])
    if len(ranked) < count:
        echo(f"Only {len(ranked):,} users are expected to gain from it.")
    gain = uplift[only].sum(dtype=np.float64)
    echo(f"Wrote {len(ranked):,} users to {out}. They should add {gain:,.1f} to {learned.outcome}.")


def _solve(
    choices: "Options", goal: "Goal", notes: list[str], report: Path | None, tasks: "Tasks"
) -> "Allocation":
    from shunlu.incentives.planning.coupons import allocation, summary

    print_lines(notes)
    candidates = allocation.candidates_of(choices, goal)
    solved = allocation.allocate(candidates, goal, tasks)
    print_lines(summary.summary_lines(choices, goal, solved))
    print_table(summary.coupon_rows(choices, solved))
    if report:
        summary.write_report(report, choices, candidates, goal, solved, notes)
    return solved


def _campaign(name: str, starts: str | None, ends: str | None, timezone: str) -> "Campaign":
    from shunlu.incentives.coupons.dictionary import Campaign

    now_s = int(time.time())
    starts_s = flags.time_s(starts, timezone, "--starts", now_s)
    ends_s = flags.time_s(ends, timezone, "--ends", starts_s + _WEEK_S)
    if ends_s <= now_s:
        echo("--ends has passed, so every user will be told that the campaign has expired.")
    if starts and ends_s <= starts_s:
        raise InvalidInput("BAD_TIME", "it is not after --starts.", "--ends")
    return Campaign(name=name, starts_s=min(starts_s, ends_s), ends_s=ends_s)
