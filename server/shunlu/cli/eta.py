from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import DestinationFlags
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.folders import check_new, staged_folder
from shunlu.terminal import echo

app = typer.Typer(no_args_is_help=True, help="Predict a delivery's time, stage by stage.")

RoadsFolder = Annotated[
    Path | None, Option(help="A folder from `shunlu roads build`, for road times.", metavar="DIR")
]
CourierFile = Annotated[
    Path | None,
    Option(help="Candidates: order_id, distance_m, orders_in_hand, familiarity.", metavar="FILE"),
]
DutyFile = Annotated[
    Path | None, Option(help="Couriers on duty: courier_id, time, lat, lng.", metavar="FILE")
]


@app.command()
@option_groups
def train(
    deliveries: Annotated[Path, Argument(help="order_id, merchant_id, placed_at, later times.")],
    to: DestinationFlags,
    features: Annotated[
        str, Option(help="Further columns of yours to learn from.", metavar="A,B")
    ] = "",
    categorical: Annotated[
        str, Option(help="Those features whose numbers are categories.", metavar="A,B")
    ] = "",
    couriers: CourierFile = None,
    duty: DutyFile = None,
    roads: RoadsFolder = None,
    learners: Annotated[
        str, Option(help="Those to compare, such as linear,lightgbm. Default: all.", metavar="A,B")
    ] = "",
    minutes: Annotated[str, Option(help="The limits of the report's on-time rates.")] = "2,5,10",
    plot: Annotated[
        str, Option(help="Merchants whose waits to plot. Default: the busiest.", metavar="A,B")
    ] = "",
    seed: options.Seed = 0,
    *,
    read: PlaceReadFlags,
) -> None:
    """Compare the learners on a time split, and save the best for each stage."""
    from shunlu.api.eta import train_eta

    train_eta(
        deliveries,
        features=features,
        categorical=categorical,
        couriers=couriers,
        duty=duty,
        roads=roads,
        learners=learners,
        minutes=minutes,
        plot=plot,
        seed=seed,
        out=to.out,
        models=to.models,
        promote=to.promote,
        **read.keywords(),
    )


@app.command()
@option_groups
def predict(
    orders: Annotated[Path, Argument(help="merchant_id, placed_at, and what else is known.")],
    model: Annotated[Path, Option(help="A folder from `shunlu eta train`.", metavar="DIR")],
    out: options.OutTable,
    history: Annotated[
        Path | None,
        Option(help="Deliveries to replay for real-time features, or ORDERS.", metavar="FILE"),
    ] = None,
    couriers: CourierFile = None,
    duty: DutyFile = None,
    roads: RoadsFolder = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each total's largest contributions.")
    ] = False,
    skip_checks: options.SkipChecks = False,
    *,
    read: PlaceReadFlags,
) -> None:
    """Add each stage's time, the total and its p90 to a table of orders."""
    from shunlu.api.eta import predict_eta

    predict_eta(
        orders,
        model,
        history=history,
        couriers=couriers,
        duty=duty,
        roads=roads,
        explain=explain,
        skip_checks=skip_checks,
        out=out,
        **read.keywords(),
    )


@app.command()
def simulate(
    out: options.OutFolder,
    days: Annotated[int, Option(min=1, max=365, help="The number of days to simulate.")] = 14,
    orders: Annotated[int, Option(min=20, max=5000, help="The mean number of orders a day.")] = 600,
    seed: options.Seed = 0,
) -> None:
    """Write simulated deliveries with all five stages, their candidate couriers, and duty."""
    from shunlu.simulator.deliveries import simulate_deliveries
    from shunlu.simulator.deliveries_files import write_town

    check_new(out)
    town = simulate_deliveries(days, orders, seed)
    with staged_folder(out) as staged:
        write_town(staged, town)
    names = f"{out / 'deliveries.csv'}, with couriers.csv and duty.csv"
    echo(f"Wrote {len(town.deliveries):,} simulated deliveries to {names}.")
