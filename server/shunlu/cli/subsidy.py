import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli import subsidy_options as shared
from shunlu.cli.coupon_flags import time_s
from shunlu.cli.destination import saved_to
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.cli.subsidy_backtest import backtest
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_lines, progress_bar

app = typer.Typer(no_args_is_help=True, help="Plan subsidies by origin, destination and time.")

_FIRST_DAY = datetime.fromisoformat("2024-01-01")


@app.command()
def simulate(
    out: options.OutFolder,
    days: Annotated[int, Option(min=1, max=92, help="Days to simulate.")] = 14,
    queries_a_day: shared.QueriesADay = 10_000,
    randomised: Annotated[
        int | None, Option(min=1, help="Queries in the trial. Default: a tenth.", metavar="N")
    ] = None,
    start: Annotated[
        datetime, Option(formats=["%Y-%m-%d"], help="The first day.", show_default="2024-01-01")
    ] = _FIRST_DAY,
    seed: options.Seed = 0,
) -> None:
    """Write a simulated market's logs: under a biased policy, and from a small trial."""
    from shunlu.simulator import subsidy_market as market
    from shunlu.tables import write_table

    if not 1992 <= start.year <= 2099:
        raise InvalidInput("BAD_SETTING", "must be from 1992 to 2099.", "--start")
    randomised = randomised or days * queries_a_day // 10
    if randomised > days * queries_a_day // 2:
        raise InvalidInput("BAD_SETTING", "is more than half of the queries.", "--randomised")
    logs = market.draw_logs(seed, start.date(), [queries_a_day] * days, randomised)
    for name, log in logs._asdict().items():
        write_table(out / f"{name}.csv", log.columns())
    places, categories = market.points_of_interest()
    write_table(
        out / "pois.csv", {"lat": places[:, 0], "lng": places[:, 1], "category": categories}
    )
    echo(
        f"Wrote {out}: {len(logs.observational):,} simulated queries in observational.csv, "
        f"{len(logs.randomised):,} in randomised.csv, and pois.csv."
    )


@app.command()
@option_groups
def features(
    queries: shared.Queries,
    out: options.OutTable,
    history: Annotated[
        Path | None,
        Option(help="The log that the statistics come from. Default: QUERIES.", metavar="FILE"),
    ] = None,
    pois: shared.Pois = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Add point-in-time features to each query, for `uplift train`."""
    import numpy as np

    from shunlu.incentives.planning.subsidy.features import query_features
    from shunlu.incentives.planning.subsidy.queries import open_queries, read_pois, read_queries
    from shunlu.tables import check_output

    check_output(out)
    reading = read.options("")
    source, zone = open_queries(queries, reading)
    file = read_queries(source)
    past = read_queries(open_queries(history, source.options, "history")[0]) if history else file
    points = read_pois(pois, reading) if pois else None
    found = query_features(file.queries, past.queries, zone, points)
    if blank := [name for name, values in found.items() if np.isnan(values).all()]:
        echo(f"Left out {', '.join(blank)}. They need earlier days, and `ordered` for orders.")
    added = {name: file.by_row(values) for name, values in found.items() if name not in blank}
    file.rows.table.write_with(out, added)
    echo(f"Wrote {out}, with hours in {zone.key}. For `shunlu uplift train`:")
    echo(f"  --features {','.join(added)}")


@app.command()
@option_groups
def plan(
    queries: shared.Queries,
    model: Annotated[Path, Option(help="From `shunlu uplift train`.", metavar="DIR")],
    models: options.Repository,
    budget: shared.Budget = None,
    rate: shared.Rate = None,
    start: Annotated[
        str | None,
        Option(help="Local, as 2027-03-01 08:00. Default: the next slot.", metavar="TIME"),
    ] = None,
    days: Annotated[int, Option(help="How long the campaign runs.")] = 7,
    promote: options.Promote = False,
    reserve: shared.Reserve = 2.0,
    pois: shared.Pois = None,
    slot_minutes: shared.SlotMinutes = 60,
    resolution: shared.Resolution = 8,
    min_queries: shared.MinQueries = 30,
    *,
    read: PlaceReadFlags,
) -> None:
    """Start a campaign: forecast each class from past queries, and choose its subsidies."""
    from shunlu.incentives.planning.subsidy.campaign import SubsidyCampaign, interrupted_version
    from shunlu.incentives.planning.subsidy.clock import campaign_slots
    from shunlu.incentives.planning.subsidy.control import Controller
    from shunlu.incentives.planning.subsidy.elasticity import Elasticity
    from shunlu.incentives.planning.subsidy.forecast import Forecaster, describe, recent
    from shunlu.incentives.planning.subsidy.queries import open_queries, read_queries
    from shunlu.models.repository import Repository

    if not (target := shared.target_of(budget, rate)):
        raise InvalidInput("BAD_SETTING", "Give --budget or --rate.")
    elasticity = Elasticity.open(model)
    source, zone = open_queries(queries, read.options(""), features=elasticity.model.columns())
    from_s = time_s(start, zone.key, "--start", time.time())
    slots = campaign_slots(from_s, days, slot_minutes, zone)
    file = read_queries(source)
    is_used = recent(file.queries, slots, zone)
    history = file.queries[is_used]
    print_lines(describe(history, zone))
    print_lines(f"Caution: {caution}" for caution in elasticity.model.cautions)
    probabilities = elasticity.of_file(file, pois)[is_used]
    with progress_bar("Planning"):
        forecaster = Forecaster(slots, zone, resolution, min_queries)
        forecast, _ = forecaster.forecast(history, probabilities, elasticity.amounts)
        campaign = SubsidyCampaign(Controller(forecast, target, reserve), resolution, zone)
        planned = campaign.controller.plan()
    print_lines(campaign.outlook(planned))
    if promote and (running := interrupted_version(Repository(models), slots, time.time())):
        echo(f"{running} has slots to serve before this starts, so --promote is ignored.")
        promote = False
    saved_to(None, models, promote).save(campaign.artifact(planned))


@app.command()
@option_groups
def replan(
    queries: Annotated[
        Path, Argument(help="The campaign's queries so far, with `subsidy` and `ordered`.")
    ],
    models: options.Repository,
    spent: Annotated[
        float, Option(help="From GetSpend. It counts if the log shows less.", metavar="X")
    ] = 0.0,
    budget: shared.Budget = None,
    rate: shared.Rate = None,
    at: Annotated[
        str | None, Option(help="Plan as if it were then. Default: now.", metavar="TIME")
    ] = None,
    promote: options.Promote = False,
    *,
    read: PlaceReadFlags,
) -> None:
    """Correct the promoted campaign by what has happened, and plan its remaining slots again."""
    from shunlu.incentives.planning.subsidy.campaign import promoted_campaign
    from shunlu.incentives.planning.subsidy.feedback import Observed
    from shunlu.incentives.planning.subsidy.queries import open_queries, read_outcomes
    from shunlu.incentives.subsidy.dictionary import MAX_AMOUNT
    from shunlu.models.repository import Repository

    target = shared.target_of(budget, rate)
    if not 0 <= spent <= MAX_AMOUNT:
        raise InvalidInput("BAD_SETTING", f"{spent:g} is not from 0 to {MAX_AMOUNT:g}.", "--spent")
    campaign, running = promoted_campaign(Repository(models))
    campaign = campaign.with_target(target) if target else campaign
    now_s = time_s(at, campaign.zone.key, "--at", time.time())
    first = campaign.next_slot(now_s)
    reading = read.options(campaign.zone.key)
    log = read_outcomes(open_queries(queries, reading)[0])
    observed = Observed.of(log, campaign.slots, now_s)
    with progress_bar("Planning"):
        planned = campaign.controller.replan(running, observed, first, spent)
    print_lines([*campaign.review(observed, planned, first), *campaign.outlook(planned, first)])
    saved_to(None, models, promote).save(campaign.artifact(planned))


app.command()(backtest)
