from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from shunlu.cli import coupon_flags as flags
from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags

app = typer.Typer(no_args_is_help=True, help="Design a campaign, and see whether it paid.")

AtRiskDays = Annotated[
    float, Option(help="Days without an order before at_risk.", rich_help_panel=flags.WHO)
]
LapsedDays = Annotated[
    float, Option(help="Days without an order before lapsed.", rich_help_panel=flags.WHO)
]


@app.command()
@option_groups
def segments(
    orders: Annotated[Path, Argument(help="A table of user_id and order_time.")],
    out: options.OutTable,
    as_of: Annotated[
        str | None, Option(help="The date of the segments. Default: now.", metavar="TIME")
    ] = None,
    at_risk_days: AtRiskDays = 30,
    lapsed_days: LapsedDays = 90,
    *,
    read: ReadFlags,
) -> None:
    """Write each user's lifecycle segment: new, active, at_risk or lapsed."""
    from shunlu.api.campaigns import segment_users

    segment_users(
        orders,
        out=out,
        as_of=as_of,
        at_risk_days=at_risk_days,
        lapsed_days=lapsed_days,
        **read.keywords(),
    )


@app.command()
@option_groups
def design(
    users: flags.Users,
    model: flags.Model,
    count: flags.Count,
    out: Annotated[Path, Option(help="A new folder, beside earlier campaigns'.", metavar="DIR")],
    mode: Annotated[
        Literal["trial", "weekly"], Option(help="weekly is for a model that has won a trial.")
    ] = "trial",
    send_time: Annotated[
        str | None, Option(help="When you send. Default: now.", metavar="TIME")
    ] = None,
    arm: flags.Arms = None,
    holdout: Annotated[
        float, Option(help="The small groups' size, as a share of K.", min=0.01, max=1)
    ] = 0.1,
    seed: Annotated[
        int | None, Option(help="The random seed. Default: a new one.", min=0, max=2**53)
    ] = None,
    orders: Annotated[
        Path | None,
        Option(help="Past orders, for --segments.", metavar="FILE", rich_help_panel=flags.WHO),
    ] = None,
    segments: Annotated[
        str, Option(help="Such as at_risk,lapsed. Default: all.", rich_help_panel=flags.WHO)
    ] = "",
    at_risk_days: AtRiskDays = 30,
    lapsed_days: LapsedDays = 90,
    opt_out: flags.OptOut = None,
    contacted: flags.Contacted = None,
    cooling_off_days: flags.CoolingOffDays = 14,
    skip_checks: options.SkipChecks = False,
    *,
    read: ReadFlags,
) -> None:
    """Choose whom to send to, and whom to hold out so that the effect can be measured."""
    from shunlu.api.campaigns import design_campaign

    design_campaign(
        users,
        model,
        count=count,
        out=out,
        mode=mode,
        send_time=send_time,
        arm=arm or (),
        holdout=holdout,
        seed=seed,
        orders=orders,
        segments=segments,
        at_risk_days=at_risk_days,
        lapsed_days=lapsed_days,
        opt_out=opt_out,
        contacted=contacted,
        cooling_off_days=cooling_off_days,
        skip_checks=skip_checks,
        **read.keywords(),
    )


@app.command()
@option_groups
def report(
    campaign: Annotated[
        Path, Argument(help="A design's folder, or a plan's dictionary such as models/coupons/3.")
    ],
    orders: Annotated[
        Path, Option(help="user_id and order_time, with margin and discount.", metavar="FILE")
    ],
    send_cost: Annotated[float, Option(help="The cost of one send.", min=0)] = 0,
    window_days: Annotated[
        float | None, Option(help="How long orders count. Default: 7, or a plan's dates.")
    ] = None,
    send_time: Annotated[
        str | None, Option(help="The actual send time. Default: the design's.", metavar="TIME")
    ] = None,
    order_margin: Annotated[float | None, Option(help="For orders without a margin.")] = None,
    out: Annotated[Path | None, Option(help="Default: the design's folder.", metavar="DIR")] = None,
    *,
    read: ReadFlags,
) -> None:
    """Measure incremental conversion and ROI, and the model against random targeting."""
    from shunlu.api.campaigns import report_campaign

    report_campaign(
        campaign,
        orders=orders,
        send_cost=send_cost,
        window_days=window_days,
        send_time=send_time,
        order_margin=order_margin,
        out=out or (campaign if not (campaign / "manifest.json").exists() else None),
        **read.keywords(),
    )
