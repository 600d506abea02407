from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import DestinationFlags, saved_to
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.errors import InvalidInput
from shunlu.folders import check_new, staged_folder
from shunlu.terminal import echo, print_lines, print_table, progress_bar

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
    from shunlu.eta import files
    from shunlu.eta.training import pipeline
    from shunlu.eta.training.examples import EtaSource
    from shunlu.eta.training.learners import usable_learners
    from shunlu.eta.training.report import write_reports
    from shunlu.roads.network import Roads
    from shunlu.zones import time_zone

    limits_min, plotted = _whole_minutes(minutes), options.names(plot)
    names, left_out = usable_learners(options.names(learners), couriers is not None)
    network = Roads.load(roads) if roads else None
    reading = read.options(network.zone.key if network else "")
    files.check_renames(reading, couriers, duty)
    found, zone = files.read_deliveries(deliveries, reading, couriers)
    if absent := set(plotted) - {each.order.merchant_id for each in found}:
        raise InvalidInput("BAD_SETTING", f"{min(absent)!r} has no delivery.", "--plot")
    on_duty = files.read_duty(duty, read.options(zone)) if duty else []
    source = EtaSource(found, time_zone(zone or "UTC", "--timezone"), on_duty, network)
    with progress_bar("Training", len(names) + 1) as advance:
        trained = pipeline.train(source, names, seed, advance)

    hint = "" if zone else " With no pickups and no --timezone, that is a guess."
    notes = [f"The model's zone is {source.zone.key}.{hint}", *trained.examples.notes(), *left_out]
    print_lines([*notes, "Mean absolute error in seconds, on the test set (the latest 15%):"])
    print_table(trained.evaluation.table())
    print_lines([*trained.evaluation.summary(), trained.evaluation.verdict()])
    reports = partial(write_reports, trained, notes, limits_min, plotted)
    saved_to(to.out, to.models, to.promote).save(
        trained.version.artifact, reports, holdouts=trained.holdouts()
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
    *,
    read: PlaceReadFlags,
) -> None:
    """Add each stage's time, the total and its p90 to a table of orders."""
    from shunlu.eta import files
    from shunlu.eta.batch import estimate_all, fallback_notes, write_estimates
    from shunlu.eta.model import KIND, EtaModel
    from shunlu.eta.replay import events_of
    from shunlu.eta.stages import stage_notes
    from shunlu.models.folder import open_model
    from shunlu.roads.network import Roads
    from shunlu.tables import check_output

    check_output(out)
    if duty and not history:
        raise InvalidInput("BAD_SETTING", "--duty needs --history.")
    trained = EtaModel(open_model(model, KIND))
    reading = read.options(trained.zone.key)
    # The renames that training took are allowed too, though the later times are not read.
    files.check_renames(reading, couriers, duty, orders=files.ORDER_COLUMNS)
    table, by_row = files.read_orders(orders, reading, couriers)
    events = list(events_of(files.read_deliveries(history, reading)[0])) if history else []
    events += files.read_duty(duty, reading) if duty else []
    found = list(by_row.values())
    estimates = estimate_all(trained, found, Roads.load(roads) if roads else None, events)
    write_estimates(out, table, trained, dict(zip(by_row, estimates, strict=True)))
    echo(f"Wrote {out}: estimates for {len(found):,} of {len(table):,} orders.")
    print_lines([*stage_notes(trained.spans), *fallback_notes(trained, found, estimates)])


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


def _whole_minutes(listed: str) -> list[int]:
    found = options.names(listed)
    if not found or not all(each.isdecimal() and len(each) < 5 for each in found):
        raise InvalidInput("BAD_SETTING", f"{listed!r} is not a list such as 2,5,10.", "--minutes")
    return sorted(set(map(int, found)))
