from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli import subsidy_options as shared
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags


@option_groups
def backtest(
    out: options.OutFolder,
    queries: Annotated[
        Path | None, Argument(help="Your own queries. Default: a simulated market.")
    ] = None,
    model: Annotated[
        Path | None,
        Option(help="The planner's model. With QUERIES it is also the truth.", metavar="DIR"),
    ] = None,
    budget: shared.Budget = None,
    rate: shared.Rate = None,
    days: Annotated[int, Option(min=1, max=92, help="Days to run, after 14 of history.")] = 7,
    period: Annotated[int, Option(min=1, help="The most slots between two plans of mpc.")] = 6,
    bias: Annotated[
        float, Option(min=-0.9, max=2, help="The relative bias of the planner's probabilities.")
    ] = 0.2,
    shock: Annotated[
        float, Option(min=0, max=0.9, help="The share by which daily demand is up or down.")
    ] = 0.3,
    queries_a_day: shared.QueriesADay = 10_000,
    seed: options.Seed = 0,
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
    """Backtest six policies over a week, and compare their spend and added revenue."""
    from shunlu.api.subsidies import backtest_subsidies

    backtest_subsidies(
        queries,
        model,
        out=out,
        budget=budget,
        rate=rate,
        days=days,
        period=period,
        bias=bias,
        shock=shock,
        queries_a_day=queries_a_day,
        seed=seed,
        reserve=reserve,
        holdout=holdout,
        pois=pois,
        slot_minutes=slot_minutes,
        resolution=resolution,
        min_queries=min_queries,
        skip_checks=skip_checks,
        **read.keywords(),
    )
