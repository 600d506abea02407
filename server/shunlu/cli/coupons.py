from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import coupon_flags as flags
from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags
from shunlu.errors import InvalidInput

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
    from shunlu.api.coupons import allocate_coupons

    allocate_coupons(table, out=out, report=report, ray=ray, **limits.keywords(), **read.keywords())


@app.command()
@option_groups
def plan(
    users: flags.Users,
    model: flags.Model,
    coupon: Annotated[list[str], Option(help="An arm and its face value.", metavar="ARM=VALUE")],
    limits: flags.GoalFlags,
    expected_spend: Annotated[
        bool,
        Option("--expected-spend", help="Keep to the budget on average, not with 95% probability."),
    ] = False,
    holdout: Annotated[
        float | None,
        Option(
            help="The share to hold out. Default: 0.1, from 1,000 users on.",
            metavar="SHARE",
            rich_help_panel=flags.WHO,
        ),
    ] = None,
    opt_out: flags.OptOut = None,
    contacted: flags.Contacted = None,
    cooling_off_days: flags.CoolingOffDays = 14,
    out: Annotated[Path | None, Option(help="A table of the plan.", metavar="FILE")] = None,
    design: Annotated[
        Path | None,
        Option(help="A new folder for the holdout, beside earlier campaigns'.", metavar="DIR"),
    ] = None,
    models: Annotated[
        Path | None, Option(help="Publish to this repository.", metavar="DIR")
    ] = None,
    promote: options.Promote = False,
    report: flags.Report = None,
    ray: options.Ray = None,
    skip_checks: options.SkipChecks = False,
    *,
    campaign: flags.CampaignFlags,
    read: ReadFlags,
) -> None:
    """Plan coupons with an uplift model, and build the dictionary that GetCoupons serves."""
    from shunlu.api.coupons import plan_coupons

    if not models and (promote or not (out or design)):
        raise InvalidInput("BAD_SETTING", "Give --out FILE, or --models DIR to publish, or both.")
    plan_coupons(
        users,
        model,
        coupon=flags.amounts(coupon, "--coupon"),
        expected_spend=expected_spend,
        holdout=holdout,
        opt_out=opt_out,
        contacted=contacted,
        cooling_off_days=cooling_off_days,
        out=out,
        design=design,
        models=models,
        promote=promote,
        report=report,
        ray=ray,
        skip_checks=skip_checks,
        **limits.keywords(),
        **campaign.keywords(),
        **read.keywords(),
    )


@app.command("publish")
@option_groups
def publish_plan(
    table: Annotated[Path, Argument(metavar="PLAN", help="user_id and coupon.")],
    models: options.Repository,
    promote: options.Promote = False,
    budget: Annotated[
        float | None, Option(help="Stop for new users before this is spent.", metavar="X")
    ] = None,
    coupon: Annotated[
        list[str] | None, Option(help="A face value, for --budget.", metavar="NAME=VALUE")
    ] = None,
    *,
    campaign: flags.CampaignFlags,
    read: ReadFlags,
) -> None:
    """Make any table of users and their coupons the dictionary that GetCoupons serves."""
    from shunlu.api.coupons import publish_coupons

    publish_coupons(
        table,
        models=models,
        promote=promote,
        budget=budget,
        coupon=flags.amounts(coupon, "--coupon"),
        **campaign.keywords(),
        **read.keywords(),
    )


@app.command()
def end(
    campaign: Annotated[str, Argument(help='Its name, or "" for the unnamed one.')],
    models: options.Repository,
    keep_granted: Annotated[
        bool, Option("--keep-granted", help="Only stop for new users: granted coupons stay.")
    ] = False,
) -> None:
    """End one live campaign early. `models rollback coupons` undoes it."""
    from shunlu.api.coupons import end_coupons

    end_coupons(campaign, models=models, keep_granted=keep_granted)


@app.command()
@option_groups
def best(
    users: flags.Users,
    model: flags.Model,
    count: flags.Count,
    out: options.OutTable,
    arm: flags.Arms = None,
    opt_out: flags.OptOut = None,
    skip_checks: options.SkipChecks = False,
    *,
    read: ReadFlags,
) -> None:
    """Write the K users with the highest predicted uplift, with their arm, uplift and rank."""
    from shunlu.api.coupons import best_users

    best_users(
        users,
        model,
        count=count,
        out=out,
        arm=arm or (),
        opt_out=opt_out,
        skip_checks=skip_checks,
        **read.keywords(),
    )
