from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shunlu.cli import coupon_flags as flags
from shunlu.cli import options
from shunlu.cli.destination import saved_to
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_lines, print_table

if TYPE_CHECKING:
    from shunlu.incentives.planning.coupons.allocation import Allocation
    from shunlu.incentives.planning.coupons.goal import Goal
    from shunlu.incentives.planning.coupons.options import Options
    from shunlu.tasks import Tasks

app = typer.Typer(no_args_is_help=True, help="Spend a budget on coupons.")


@app.command()
@option_groups
def allocate(
    table: Annotated[Path, Argument(metavar="OPTIONS", help="user_id, coupon, gain and cost.")],
    limits: flags.GoalFlags,
    out: options.OutTable,
    report: flags.Report = None,
    ray: options.Ray = None,
    *,
    read: ReadFlags,
) -> None:
    """Choose at most one coupon a user from a table of options, and write the chosen rows."""
    import numpy as np

    from shunlu.incentives.planning.coupons.options import read_options
    from shunlu.tables import check_output
    from shunlu.tasks import tasks_on

    check_output(out)
    options.check_page(report)
    reading = read.options()
    goal = limits.goal(reading)
    with tasks_on(ray) as tasks:
        rows, choices = read_options(table, reading, goal)
        chosen = _solve(choices, goal, rows.summary(), report, tasks).rows
    rows.write_with(out, {}, np.bincount(chosen, minlength=len(rows)) > 0)
    echo(f"Wrote {out}.")


@app.command()
@option_groups
def plan(
    users: flags.Users,
    model: flags.Model,
    coupon: Annotated[list[str], Option(help="An arm and its face value.", metavar="ARM=VALUE")],
    limits: flags.GoalFlags,
    out: Annotated[Path | None, Option(help="A table of the plan.", metavar="FILE")] = None,
    models: Annotated[
        Path | None, Option(help="Publish to this repository.", metavar="DIR")
    ] = None,
    promote: options.Promote = False,
    report: flags.Report = None,
    ray: options.Ray = None,
    *,
    campaign: flags.CampaignFlags,
    read: ReadFlags,
) -> None:
    """Plan coupons with an uplift model, and build the dictionary that GetCoupons serves."""
    from shunlu.incentives.planning.audience import USER_ID, read_audience
    from shunlu.incentives.planning.coupons.goal import CITY
    from shunlu.incentives.planning.coupons.options import ORDER_VALUE, cost_note, options_of
    from shunlu.incentives.planning.coupons.plans import plan_columns, plan_dictionary
    from shunlu.incentives.uplift_model import UpliftModel
    from shunlu.tables import check_output, write_table
    from shunlu.tasks import tasks_on

    if not models and (promote or not out):
        raise InvalidInput("BAD_SETTING", "Give --out FILE, or --models DIR to publish, or both.")
    if out:
        check_output(out)
    options.check_page(report)
    period = campaign.parsed(read.timezone)
    reading, learned = read.options(), UpliftModel.open(model)
    if limits.objective == "orders" and learned.is_money:
        message = f"the model predicts {learned.outcome}, an amount, so it cannot count orders."
        raise InvalidInput("BAD_SETTING", message, "--objective")
    goal = limits.goal(reading, is_money=learned.is_money)

    wanted = [replace(USER_ID, required=bool(models)), ORDER_VALUE]
    wanted += [CITY] if limits.city_budgets else []
    with tasks_on(ray) as tasks:
        audience = read_audience(users, learned, reading, wanted)
        choices = options_of(audience, learned, flags.amounts(coupon, "--coupon"), goal)
        notes = [*audience.table.summary(), *audience.notes, *cost_note(learned)]
        chosen = _solve(choices, goal, notes, report, tasks).rows
    if out:
        write_table(out, plan_columns(choices, chosen, has_ids=audience.table.has("user_id")))
        echo(f"Wrote {out}.")
    if models:
        saved_to(None, models, promote).save(plan_dictionary(period, choices, chosen))
        echo(period)


@app.command("publish")
@option_groups
def publish_plan(
    table: Annotated[Path, Argument(metavar="PLAN", help="user_id and coupon.")],
    models: options.Repository,
    promote: options.Promote = False,
    *,
    campaign: flags.CampaignFlags,
    read: ReadFlags,
) -> None:
    """Make any table of users and their coupons the dictionary that GetCoupons serves."""
    from shunlu.incentives.planning.coupons.plans import read_dictionary

    period = campaign.parsed(read.timezone)
    rows, dictionary = read_dictionary(table, read.options(), period)
    print_lines(rows.summary())
    saved_to(None, models, promote).save(dictionary)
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
    """Write the K users with the highest predicted uplift, with their arm, uplift and rank."""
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
        echo(f"Only {len(ranked):,} users have a positive predicted uplift.")
    gain = uplift[only].sum(dtype=np.float64)
    echo(f"Wrote {len(ranked):,} users to {out}. Their uplifts add up to {gain:,.1f}.")


def _solve(
    choices: "Options", goal: "Goal", notes: list[str], report: Path | None, tasks: "Tasks"
) -> "Allocation":
    from shunlu.incentives.planning.coupons import allocation, summary

    print_lines(notes)
    feasible = allocation.feasible_options(choices, goal)
    solved = allocation.allocate(feasible, goal, tasks)
    has_cautions = any(note.startswith("Caution:") for note in notes)
    lines, verdict = summary.describe(choices, goal, solved, has_cautions=has_cautions)
    print_lines(lines)
    print_table(summary.coupon_rows(choices, solved))
    echo(verdict)
    if report:
        from shunlu.incentives.planning.coupons.report import write_report

        write_report(report, choices, feasible, goal, solved, [*lines, *notes], verdict)
    return solved
