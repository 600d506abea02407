from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli import subsidy_options as shared
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.cli.subsidy_backtest import backtest
from shunlu.errors import InvalidInput
from shunlu.terminal import echo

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
    from shunlu.api.subsidies import subsidy_features

    subsidy_features(queries, out=out, history=history, pois=pois, **read.keywords())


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
    holdout: shared.Holdout = 0.05,
    pois: shared.Pois = None,
    slot_minutes: shared.SlotMinutes = 60,
    resolution: shared.Resolution = 8,
    min_queries: shared.MinQueries = 30,
    skip_checks: options.SkipChecks = False,
    *,
    read: PlaceReadFlags,
) -> None:
    """Start a campaign: forecast each class from past queries, and choose its subsidies."""
    from shunlu.api.subsidies import plan_subsidies

    plan_subsidies(
        queries,
        model,
        models=models,
        budget=budget,
        rate=rate,
        start=start,
        days=days,
        promote=promote,
        reserve=reserve,
        holdout=holdout,
        pois=pois,
        slot_minutes=slot_minutes,
        resolution=resolution,
        min_queries=min_queries,
        skip_checks=skip_checks,
        **read.keywords(),
    )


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
    from shunlu.api.subsidies import replan_subsidies

    replan_subsidies(
        queries,
        models=models,
        spent=spent,
        budget=budget,
        rate=rate,
        at=at,
        promote=promote,
        **read.keywords(),
    )


@app.command()
@option_groups
def report(
    queries: Annotated[
        Path, Argument(help="The campaign's queries, with places, `subsidy` and `ordered`.")
    ],
    models: Annotated[Path, Option(help="The repository that has the campaign.", metavar="DIR")],
    out: Annotated[Path | None, Option(help="A folder for the report.", metavar="DIR")] = None,
    version: Annotated[
        int | None, Option(help="The campaign's last version. Default: the promoted.", metavar="N")
    ] = None,
    margin: Annotated[
        float | None, Option(help="The share of a fare that you keep, for ROI.", metavar="SHARE")
    ] = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Measure a campaign's added orders and revenue against its control group."""
    from shunlu.api.subsidies import report_subsidies

    report_subsidies(
        queries, models=models, out=out, version=version, margin=margin, **read.keywords()
    )


app.command()(backtest)
