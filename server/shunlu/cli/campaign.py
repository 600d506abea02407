import math
import secrets
import time
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from shunlu.cli import coupon_flags as flags
from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_lines, print_table

app = typer.Typer(no_args_is_help=True, help="Design a campaign, and see whether it paid.")

_WHO = "The audience"
AtRiskDays = Annotated[
    float, Option(help="Days without an order before at_risk.", rich_help_panel=_WHO)
]
LapsedDays = Annotated[
    float, Option(help="Days without an order before lapsed.", rich_help_panel=_WHO)
]


def _file(help: str) -> object:
    return Option(help=help, metavar="FILE", rich_help_panel=_WHO)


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
    from shunlu.incentives.planning.campaigns.orders import ORDER_COLUMNS, SEGMENTS, Orders
    from shunlu.tables import check_output, write_table

    check_output(out)
    as_of_s = flags.time_s(as_of, read.timezone, "--as-of", time.time())
    reading = read.options()
    reading.check_renames(orders=ORDER_COLUMNS)
    history = Orders(orders, reading)
    ids = [id for id in history.user_ids if id]
    found = history.segments(ids, as_of_s, at_risk_days, lapsed_days)
    write_table(out, {"user_id": ids, "segment": found})
    print_lines(history.notes(as_of_s))
    counts = Counter(found.tolist())
    print_table([("segment", "users"), *((each, f"{counts[each]:,}") for each in SEGMENTS)])
    echo(f"Wrote {out}.")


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
    orders: Annotated[Path | None, _file("Past orders, for --segments.")] = None,
    segments: Annotated[
        str, Option(help="Such as at_risk,lapsed. Default: all.", rich_help_panel=_WHO)
    ] = "",
    at_risk_days: AtRiskDays = 30,
    lapsed_days: LapsedDays = 90,
    opt_out: flags.OptOut = None,
    contacted: Annotated[Path | None, _file("user_id and sent_at of other contacts.")] = None,
    cooling_off_days: Annotated[
        float, Option(help="The least time between two contacts.", min=0, rich_help_panel=_WHO)
    ] = 14,
    *,
    read: ReadFlags,
) -> None:
    """Choose whom to send to, and whom to hold out so that the effect can be measured."""
    import numpy as np

    from shunlu.incentives.planning.audience import USER_ID, arm_numbers, read_audience
    from shunlu.incentives.planning.campaigns import design, eligibility
    from shunlu.incentives.planning.campaigns.orders import ORDER_COLUMNS, Orders
    from shunlu.incentives.uplift_model import UpliftModel
    from shunlu.units import DAY_S

    design.check_new(out)
    if bool(segments) != bool(orders):
        raise InvalidInput("BAD_SETTING", "--segments and --orders go together.")
    send_s = flags.time_s(send_time, read.timezone, "--send-time", time.time())
    rest_s = cooling_off_days * DAY_S
    reading, learned = read.options(), UpliftModel.open(model)
    others = {
        "orders": ORDER_COLUMNS,
        "contacted": eligibility.CONTACT_COLUMNS,
        "opt_out": [USER_ID],
    }
    arms = arm_numbers(learned, arm or (), "--arm")
    audience = read_audience(users, learned, reading, [USER_ID], **others)
    ids = audience.table.texts("user_id")
    print_lines([*audience.table.summary(), *audience.notes])

    exclusions = eligibility.opted_out(opt_out, reading, ids) if opt_out else []
    exclusions += [eligibility.contacted(contacted, reading, send_s, rest_s)] if contacted else []
    exclusions += eligibility.in_other_campaigns(out, send_s, rest_s)
    if orders:
        history = Orders(orders, reading)
        history.require_any_of(ids, str(users))
        print_lines(history.notes(send_s))
        found = history.segments(ids, send_s, at_risk_days, lapsed_days)
        exclusions.append(eligibility.outside(options.names(segments), ids, found))
    rows, lines = eligibility.eligible(ids, audience.table.usable(), exclusions)
    print_lines(lines)

    seed = secrets.randbits(32) if seed is None else seed
    random = np.random.default_rng(seed)
    best_arms, uplift = audience.best_arms(arms)
    split = {"trial": design.trial, "weekly": design.weekly}[mode]
    groups = split(random.permutation(rows), uplift, count, max(1, round(count * holdout)))
    sent_arms = random.choice(arms, len(ids))
    sent_arms[groups[design.Group.BEST_SENT]] = best_arms[groups[design.Group.BEST_SENT]]
    record = design.DesignRecord(mode=mode, send_time_s=send_s, seed=seed, control=learned.control)
    design.write_design(out, record, audience, groups, [learned.arms[each] for each in sent_arms])
    print_table(design.group_rows(groups))
    sends = sum(len(groups.get(group, ())) for group in design.SENT)
    echo(f"Send to the {sends:,} users in {out / design.SEND}, of an audience of {len(rows):,}.")


@app.command()
@option_groups
def report(
    campaign: Annotated[Path, Argument(help="A folder from `shunlu campaign design`.")],
    orders: Annotated[
        Path, Option(help="user_id and order_time, with margin and discount.", metavar="FILE")
    ],
    send_cost: Annotated[float, Option(help="The cost of one send.", min=0)],
    window_days: Annotated[float, Option(help="How long after the send orders count.")] = 7,
    send_time: Annotated[
        str | None, Option(help="The actual send time. Default: the design's.", metavar="TIME")
    ] = None,
    order_margin: Annotated[float | None, Option(help="For orders without a margin.")] = None,
    out: Annotated[
        Path | None, Option(help="Default: the campaign's folder.", metavar="DIR")
    ] = None,
    *,
    read: ReadFlags,
) -> None:
    """Measure incremental conversion and ROI, and the model against random targeting."""
    from shunlu.incentives.planning.campaigns import report
    from shunlu.incentives.planning.campaigns.design import read_design
    from shunlu.incentives.planning.campaigns.orders import ORDER_COLUMNS, Orders
    from shunlu.incentives.planning.campaigns.results import ReportSettings, outcomes_of, results_of

    if window_days <= 0 or not math.isfinite(window_days + send_cost + (order_margin or 0)):
        raise InvalidInput("BAD_SETTING", "The window must be above 0, and all amounts finite.")
    reading = read.options()
    reading.check_renames(orders=ORDER_COLUMNS)
    designed, history = read_design(campaign), Orders(orders, reading)
    send_s = flags.time_s(send_time, read.timezone, "--send-time", designed.record.send_time_s)
    settings, out = ReportSettings(send_s, window_days, send_cost, order_margin), out or campaign
    print_lines(history.table.summary())
    outcomes = outcomes_of(designed, history, settings)
    results = results_of(designed, outcomes, settings)
    lines = report.findings(history, results, settings)
    verdict = report.verdict(history, results, settings)
    report.write_report(out, campaign.resolve().name, verdict, lines, results)
    report.write_training(campaign, out, designed, outcomes)
    print_lines(lines)
    print_table(report.effect_rows(results))
    echo(verdict)
    echo(f"Wrote {out / report.PAGE}, and the next model's data in {out / report.TRAINING}.")
