"""Campaigns with holdouts: the commands under `shunlu campaign`."""

import math
import secrets
import time
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, Unpack

import numpy as np

from shunlu.api.plans import EXCLUSION_FILES, Exclusions, LazyTableResult, TimeLike, time_s
from shunlu.api.results import ModelLike, TableResult, version_of
from shunlu.api.run import (
    Options,
    PathName,
    Run,
    TableLike,
    check_between,
    check_choice,
    names_of,
    path_of,
    source_of,
)
from shunlu.errors import InvalidInput
from shunlu.incentives.planning.audience import USER_ID, arm_numbers, read_audience
from shunlu.incentives.planning.campaigns import design, eligibility, shipping
from shunlu.incentives.planning.campaigns.orders import ORDER_COLUMNS, SEGMENTS, Orders
from shunlu.incentives.uplift_model import KIND, UpliftModel
from shunlu.tables import write_table

_SPLITS = {"trial": design.trial, "weekly": design.weekly}
_OTHER_FILES = {"orders": ORDER_COLUMNS, **EXCLUSION_FILES}


def segment_users(
    orders: TableLike,
    *,
    as_of: TimeLike | None = None,
    at_risk_days: float = 30,
    lapsed_days: float = 90,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Gives each `user_id` of the orders a `segment`: new, active, at_risk or lapsed."""
    run = Run(**options)
    file, as_of_s = run.output(out), time_s(as_of, run.timezone, "--as-of", time.time())
    reading = run.reading()
    reading.check_renames(orders=ORDER_COLUMNS)
    history = Orders(source_of(orders, "orders"), reading)
    ids = [id for id in history.user_ids if id]
    found = history.segments(ids, as_of_s, at_risk_days, lapsed_days)
    write_table(file, {"user_id": ids, "segment": found})
    run.say_lines(history.notes(as_of_s))
    counts = Counter(found.tolist())
    run.say_table([("segment", "users"), *((each, f"{counts[each]:,}") for each in SEGMENTS)])
    if out:
        run.say(f"Wrote {file}.")
    return TableResult(run, file)


def design_campaign(
    users: TableLike,
    model: ModelLike,
    *,
    count: int,
    out: PathName,
    mode: Literal["trial", "weekly"] = "trial",
    send_time: TimeLike | None = None,
    arm: Sequence[str] = (),
    holdout: float = 0.1,
    seed: int | None = None,
    orders: "TableLike | None" = None,
    segments: Sequence[str] = (),
    at_risk_days: float = 30,
    lapsed_days: float = 90,
    opt_out: "TableLike | None" = None,
    contacted: "TableLike | None" = None,
    cooling_off_days: float = 14,
    skip_checks: bool = False,
    **options: Unpack[Options],
) -> TableResult:
    """Chooses `count` users to send to, and holdouts by which to measure the effect.

    The result's table has the `user_id` and `arm` of each send. The new folder `out` records the
    holdouts for `report_campaign`, so it is required. Users of the campaigns in the folders beside
    it cool off, as do those in `contacted`. `segments` narrows the audience by past `orders`.
    """
    run, folder = Run(**options), Path(out).expanduser()
    check_between(count, 1, math.inf, "--count")
    check_choice(mode, list(_SPLITS), "--mode")
    check_between(holdout, 0.01, 1, "--holdout")
    check_between(seed, 0, 2**53, "--seed")
    design.check_new(folder, "--out")
    past_orders = source_of(orders, "orders")
    if bool(names_of(segments)) != bool(past_orders):
        raise InvalidInput("BAD_SETTING", "--segments and --orders go together.")
    send_s = time_s(send_time, run.timezone, "--send-time", time.time())
    learned, source = UpliftModel(version_of(model, KIND)), source_of(users, "users")
    reading = run.reading(remembered=learned.manifest.columns)
    arms = arm_numbers(learned, names_of(arm), "--arm")
    audience = read_audience(
        source, learned, reading, [USER_ID], skip_checks=skip_checks, **_OTHER_FILES
    )
    ids = audience.table.texts("user_id")
    run.say_lines([*audience.table.summary(), *audience.notes])

    exclusions = Exclusions(opt_out, contacted, folder, send_s, cooling_off_days).of(ids, reading)
    if past_orders:
        history = Orders(past_orders, run.reading())
        history.require_any_of(ids, str(source))
        run.say_lines(history.notes(send_s))
        found = history.segments(ids, send_s, at_risk_days, lapsed_days)
        exclusions.append(eligibility.outside(names_of(segments), ids, found))
    rows, lines = eligibility.eligible(ids, audience.table.usable(), exclusions)
    run.say_lines(lines)

    seed = secrets.randbits(32) if seed is None else int(seed)
    random = np.random.default_rng(seed)
    best_arms, uplift = audience.best_arms(arms)
    groups = _SPLITS[mode](random.permutation(rows), uplift, count, max(1, round(count * holdout)))
    sent_arms = random.choice(arms, len(ids))
    sent_arms[groups[design.Group.BEST_SENT]] = best_arms[groups[design.Group.BEST_SENT]]
    record = design.DesignRecord(mode=mode, send_time_s=send_s, seed=seed, control=learned.control)
    names = [learned.arms[each] for each in sent_arms]
    sends = design.write_design(folder, record, audience, groups, names)
    run.say_table(design.group_rows(groups))
    run.say(
        f"Send to the {len(sends['user_id']):,} users in {folder / design.SEND}, "
        f"of an audience of {len(rows):,}."
    )
    return LazyTableResult(run, partial(write_table, columns=sends))


def report_campaign(
    campaign: PathName,
    *,
    orders: TableLike,
    send_cost: float = 0,
    window_days: float | None = None,
    send_time: TimeLike | None = None,
    order_margin: float | None = None,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Measures a campaign's incremental conversion and ROI against its holdout.

    `campaign` is the folder of `design_campaign`, or the `design` or the dictionary of
    `plan_coupons`. `orders` has `user_id` and `order_time`. The result's table is the next model's
    training data, or for a plan each user's outcome. `out` is a folder to save the report in.
    """
    from shunlu.incentives.planning.campaigns import report
    from shunlu.incentives.planning.campaigns.results import ReportSettings, outcomes_of, results_of

    run, folder = Run(**options), Path(campaign).expanduser()
    reading = run.reading()
    reading.check_renames(orders=ORDER_COLUMNS)
    designed = shipping.read_shipped(folder)
    forecast = designed.record.forecast
    if window_days is None:
        window_days = forecast.days if forecast else 7
    if window_days <= 0 or not math.isfinite(window_days + send_cost + (order_margin or 0)):
        raise InvalidInput("BAD_SETTING", "The window must be above 0, and all amounts finite.")
    check_between(send_cost, 0, math.inf, "--send-cost")
    history = Orders(source_of(orders, "orders"), reading)
    if designed.has_digests:
        history.use_digests()
    send_s = time_s(send_time, run.timezone, "--send-time", designed.record.send_time_s)
    settings = ReportSettings(send_s, window_days, send_cost, order_margin)
    run.say_lines(history.table.summary())
    outcomes = outcomes_of(designed, history, settings)
    results = results_of(designed, outcomes, settings)
    lines = report.findings(history, results, settings, has_costs=outcomes.has_costs)
    verdict = report.verdict(history, results, settings)
    if forecast:
        lines += report.against_forecast(forecast, results)
        verdict = report.plan_verdict(history, results, settings)
    name = f"{folder.resolve().parent.name}/" if designed.has_digests else ""
    write_report = partial(
        report.write_report, name + folder.resolve().name, verdict, lines, results
    )
    write_rows = partial(report.write_outcomes, None if forecast else folder, designed, outcomes)
    run.say_lines(lines)
    run.say_table(report.effect_rows(results))
    run.say(verdict)
    if saved := path_of(out):
        write_report(saved)
        if not forecast:
            write_rows(saved / report.TRAINING)
        more = "" if forecast else f", and the next model's data in {saved / report.TRAINING}"
        run.say(f"Wrote {saved / report.PAGE}{more}.")
    return LazyTableResult(run, write_rows, write_report)
