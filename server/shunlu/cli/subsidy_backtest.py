from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli import subsidy_options as shared
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_lines, print_table, progress_bar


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
    pois: shared.Pois = None,
    slot_minutes: shared.SlotMinutes = 60,
    resolution: shared.Resolution = 8,
    min_queries: shared.MinQueries = 30,
    *,
    read: PlaceReadFlags,
) -> None:
    """Backtest six policies over a week, and compare their spend and added revenue."""
    from shunlu.incentives.planning.subsidy import report
    from shunlu.incentives.planning.subsidy.backtest import Backtest, last_days, modelled_scenario
    from shunlu.incentives.planning.subsidy.clock import campaign_slots
    from shunlu.incentives.planning.subsidy.elasticity import Elasticity
    from shunlu.incentives.planning.subsidy.forecast import Forecaster
    from shunlu.incentives.planning.subsidy.queries import open_queries, read_queries
    from shunlu.simulator import subsidy_market, subsidy_week

    target = shared.target_of(budget, rate)
    if out.is_file() or (out / "manifest.json").exists():
        raise InvalidInput("BAD_OUTPUT", f"{out} is a file or a model. Name a new folder.", "--out")
    elasticity = Elasticity.open(model) if model else None
    if queries is None:
        zone = subsidy_market.ZONE
        start_s = subsidy_market.midnight_s(subsidy_week.START)
        slots = campaign_slots(start_s, days, slot_minutes, zone)
        with progress_bar("Simulating"):
            scenario = subsidy_week.simulated_scenario(seed, days, queries_a_day, shock, elasticity)
        setting = f"A simulated market, whose demand is up or down by {shock:.0%} each day."
    elif elasticity and model:
        source, zone = open_queries(queries, read.options(""), features=elasticity.model.columns())
        file = read_queries(source)
        slots = last_days(file.queries, days, slot_minutes, zone)
        probabilities = elasticity.of_file(file, pois)
        scenario = modelled_scenario(file.queries, probabilities, elasticity.amounts, slots, zone)
        setting = f"The queries of {queries.name}, with {model.resolve().name} taken as the truth."
    else:
        raise InvalidInput("BAD_SETTING", "Your own queries need --model, to stand for the truth.")
    setting += f" The planner's order probabilities are biased by {bias:+.0%}."

    with progress_bar("Backtesting"):
        forecaster = Forecaster(slots, zone, resolution, min_queries)
        played = Backtest(scenario.biased(bias), forecaster, seed)
        target = target or played.default_target()
        outcomes = played.compare(target, period, reserve)
    figures = {"simulated": queries is None, "seed": seed, "bias": bias}
    figures |= report.figures_of(played, target, outcomes)
    report.write_reports(out, figures, setting)
    print_lines([setting, report.describe_target(figures)])
    print_table(report.summary(figures))
    echo(report.verdict(figures))
    echo(f"Wrote {out / 'report.html'} and report.json.")
