from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import Destination
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.cli.terminal import echo, print_lines, print_table, progress_bar
from shunlu.errors import InvalidInput
from shunlu.folders import check_new

if TYPE_CHECKING:
    from shunlu.eta.orders import DeliveryOrder
    from shunlu.tables import Column, ReadOptions, Rows, Source

Parsed = TypeVar("Parsed")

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
    to: Destination,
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
    from shunlu.tables import Source
    from shunlu.zones import time_zone

    limits_min, plotted = _whole_minutes(minutes), options.names(plot)
    names, left_out = usable_learners(options.names(learners), couriers is not None)
    network = Roads.load(roads) if roads else None
    reading = read.options()
    reading.check_renames(**_columns_by_file(couriers, duty))
    table = Source(deliveries, "deliveries", files.COLUMNS["deliveries"], reading)
    zone = read.timezone or (
        network.zone.key if network else table.infer_timezone(*files.PICKUP_COLUMNS[:2])
    )
    table.options = reading = read.options(zone or "UTC")
    candidates = _read(couriers, "couriers", reading, files.read_couriers) or {}
    found = _parse(table, "deliveries", partial(files.read_deliveries, couriers=candidates))
    _check_joined(couriers, [each.order for each in found])
    if absent := set(plotted) - {each.order.merchant_id for each in found}:
        raise InvalidInput("BAD_SETTING", f"{min(absent)!r} has no delivery.", "--plot")
    on_duty = _read(duty, "duty", reading, files.read_duty) or []
    source = EtaSource(found, time_zone(reading.timezone, "--timezone"), on_duty, network)
    with progress_bar("Training", len(names) + 1) as advance:
        trained = pipeline.train(source, names, seed, advance)

    hint = "" if zone else " With no pickups and no --timezone, that is a guess."
    notes = [f"The model's zone is {reading.timezone}.{hint}", *trained.examples.notes(), *left_out]
    print_lines([*notes, "Mean absolute error in seconds, on the test set (the latest 15%):"])
    print_table(trained.evaluation.table())
    print_lines([*trained.evaluation.summary(), trained.evaluation.verdict()])
    reports = partial(write_reports, trained, notes, limits_min, plotted)
    to.save(trained.version.artifact, reports, holdouts=trained.holdouts())


@app.command()
@option_groups
def predict(
    orders: Annotated[Path, Argument(help="merchant_id, placed_at, and what else is known.")],
    model: Annotated[Path, Option(help="A folder from `shunlu eta train`.", metavar="DIR")],
    out: options.OutTable,
    history: Annotated[
        Path | None,
        Option(
            help="Deliveries to replay for real-time features. It may be ORDERS.", metavar="FILE"
        ),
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
    from shunlu.tables import check_output, read_rows

    check_output(out)
    if duty and not history:
        raise InvalidInput("BAD_SETTING", "--duty needs --history.")
    trained = EtaModel(open_model(model, KIND))
    reading = read.options(trained.zone.key)
    # The renames that training took are allowed too, though the later times are not read.
    reading.check_renames(**_columns_by_file(couriers, duty), orders=files.ORDER_COLUMNS)
    rows = read_rows(orders, "orders", files.ORDER_COLUMNS, reading)
    candidates = _read(couriers, "couriers", reading, files.read_couriers) or {}
    by_row = rows.each(partial(files.order_of, rows, couriers=candidates))
    print_lines(rows.table.summary())
    rows.table.require_some()
    found = list(by_row.values())
    _check_joined(couriers, found)
    past = _read(history, "deliveries", reading, files.read_deliveries) or []
    events = [*events_of(past), *(_read(duty, "duty", reading, files.read_duty) or [])]
    estimates = estimate_all(trained, found, Roads.load(roads) if roads else None, events)
    write_estimates(out, rows.table, trained, dict(zip(by_row, estimates, strict=True)))
    echo(f"Wrote {out}: estimates for {len(found):,} of {len(rows):,} orders.")
    print_lines([*stage_notes(trained.spans), *fallback_notes(trained, found, estimates)])


@app.command()
def simulate(
    out: options.OutFolder,
    days: Annotated[int, Option(min=1, max=365, help="The number of days to simulate.")] = 14,
    orders: Annotated[int, Option(min=20, max=5000, help="The mean number of orders a day.")] = 600,
    seed: options.Seed = 0,
) -> None:
    """Write simulated deliveries with all five stages, their candidate couriers, and duty."""
    from shunlu.folders import staged_folder
    from shunlu.simulator.deliveries import simulate_deliveries
    from shunlu.simulator.deliveries_files import write_town

    check_new(out)
    town = simulate_deliveries(days, orders, seed)
    with staged_folder(out) as staged:
        write_town(staged, town)
    echo(
        f"Wrote {len(town.deliveries):,} simulated deliveries to {out / 'deliveries.csv'}, "
        "with couriers.csv and duty.csv."
    )


def _columns_by_file(couriers: Path | None, duty: Path | None) -> "dict[str, Sequence[Column]]":
    from shunlu.eta.files import COLUMNS

    is_given = {"deliveries": True, "couriers": couriers, "duty": duty}
    return {file: columns for file, columns in COLUMNS.items() if is_given[file]}


def _read(
    path: Path | None, file: str, reading: "ReadOptions", parse: "Callable[[Rows], Parsed]"
) -> Parsed | None:
    from shunlu.eta.files import COLUMNS
    from shunlu.tables import Source

    return _parse(Source(path, file, COLUMNS[file], reading), file, parse) if path else None


def _parse(source: "Source", file: str, parse: "Callable[[Rows], Parsed]") -> Parsed:
    from shunlu.eta.files import COLUMNS
    from shunlu.tables import Rows

    rows = Rows(source, COLUMNS[file])
    parsed = parse(rows)
    print_lines([*rows.table.summary(), *rows.table.left_out()])
    if file == "deliveries":
        rows.table.require_some()
    return parsed


def _check_joined(couriers: Path | None, orders: "Sequence[DeliveryOrder]") -> None:
    if couriers and not any(order.couriers for order in orders):
        raise InvalidInput(
            "NO_ROWS", f"no order_id in {couriers} is that of an order.", "--couriers"
        )


def _whole_minutes(listed: str) -> list[int]:
    found = options.names(listed)
    if not found or not all(each.isdecimal() and len(each) < 5 for each in found):
        raise InvalidInput("BAD_SETTING", f"{listed!r} is not a list such as 2,5,10.", "--minutes")
    return sorted(set(map(int, found)))
