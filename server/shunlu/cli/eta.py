from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.publishing import publish
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.cli.terminal import echo, print_lines, print_table, progress_bar
from shunlu.errors import InvalidInput
from shunlu.folders import check_new

if TYPE_CHECKING:
    from shunlu.eta.activity import Event
    from shunlu.eta.files import Couriers
    from shunlu.eta.orders import Order
    from shunlu.eta.replay import Delivery
    from shunlu.tables import Column, ReadOptions, Source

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
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Another seed gives other chances.")]


@app.command()
@option_groups
def train(
    deliveries: Annotated[Path, Argument(help="order_id, merchant_id, placed_at, later times.")],
    out: Annotated[Path | None, Option(help="For the model and its report.", metavar="DIR")] = None,
    models: Annotated[
        Path | None, Option(help="Add it to this repository, for a server.", metavar="DIR")
    ] = None,
    promote: options.Promote = False,
    couriers: CourierFile = None,
    duty: DutyFile = None,
    roads: RoadsFolder = None,
    learners: Annotated[
        str, Option(help="Some of linear,lightgbm,fm,ffm,deepfm,attention. Default: all.")
    ] = "",
    minutes: Annotated[str, Option(help="The report's N-minute rates.")] = "2,5,10",
    plot: Annotated[
        str, Option(help="Whose waits to plot. Default: the busiest merchants'.", metavar="A,B")
    ] = "",
    seed: Seed = 0,
    *,
    read: PlaceReadFlags,
) -> None:
    """Compare the models on a time split, and keep the best for each stage."""
    from dataclasses import replace

    from shunlu.eta import files
    from shunlu.eta.training import pipeline
    from shunlu.eta.training.learners import usable_learners
    from shunlu.eta.training.report import write_reports
    from shunlu.models.folder import check_model_output, saving_model
    from shunlu.roads.network import Roads
    from shunlu.tables import Source
    from shunlu.zones import time_zone

    if not models and (promote or not out):
        message = "--promote needs --models DIR." if promote else "Give --out DIR or --models DIR."
        raise InvalidInput("BAD_SETTING", message)
    if out:
        check_model_output(out)
    limits_min = _whole_minutes(minutes)
    names, left_out = usable_learners(options.names(learners), couriers is not None)
    network = Roads.load(roads) if roads else None
    reading = read.options()
    reading.check_renames(**_kinds_of_file(couriers, duty))
    table = Source(deliveries, "deliveries", files.DELIVERY_COLUMNS, reading)
    zone = read.timezone or (network.zone.key if network else files.zone_of_pickups(table))
    table.options = reading = replace(reading, timezone=zone or "UTC")
    found = _deliveries(table, _couriers(couriers, reading))
    _check_joined(couriers, [each.order for each in found])
    if absent := set(options.names(plot)) - {each.order.merchant_id for each in found}:
        raise InvalidInput("BAD_SETTING", f"{min(absent)!r} has no delivery.", "--plot")
    source = pipeline.EtaSource(
        found, time_zone(reading.timezone, "--timezone"), _duty(duty, reading), network
    )
    with progress_bar("Training", len(names) + 1) as advance:
        trained = pipeline.train(source, names, seed, advance)

    hint = "" if zone else " For want of a place or --timezone, that is a guess."
    notes = [f"The model's zone is {reading.timezone}.{hint}", *trained.notes, *left_out]
    judgement, artifact = trained.judgement, trained.artifact
    print_lines([*notes, "Mean absolute error in seconds, on the latest 15% of the deliveries:"])
    print_table(judgement.table())
    print_lines(judgement.summary())
    if out:
        with saving_model(out, artifact) as folder:
            write_reports(folder, trained, notes, limits_min, options.names(plot))
        echo(f"Wrote the model and {out / 'report.html'}.")
    if models:
        publish(models, artifact.manifest.kind, artifact, promote)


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
    from shunlu.eta.model import KIND, EtaModel
    from shunlu.eta.predicting import estimate_all, fallback_notes, write_estimates
    from shunlu.eta.replay import events_of
    from shunlu.eta.stages import merger_notes
    from shunlu.models.folder import open_model
    from shunlu.roads.network import Roads
    from shunlu.tables import Source, check_output, read_rows

    check_output(out)
    if duty and not history:
        raise InvalidInput("BAD_SETTING", "--duty needs --history.")
    trained = EtaModel(open_model(model, KIND))
    reading = read.options(trained.zone.key)
    # The names that training took are allowed too, though the later times are not read.
    reading.check_renames(**_kinds_of_file(couriers, duty), orders=files.ORDER_COLUMNS)
    rows = read_rows(orders, "orders", files.ORDER_COLUMNS, reading)
    by_row = files.read_orders(rows, _couriers(couriers, reading))
    print_lines(rows.summary())
    rows.require_some()
    found = list(by_row.values())
    _check_joined(couriers, found)
    events = (
        [
            *events_of(
                _deliveries(Source(history, "deliveries", files.DELIVERY_COLUMNS, reading), {})
            ),
            *_duty(duty, reading),
        ]
        if history
        else []
    )
    estimates = estimate_all(trained, found, Roads.load(roads) if roads else None, events)
    write_estimates(out, rows.table, trained, dict(zip(by_row, estimates, strict=True)))
    echo(f"Wrote {out}: estimates for {len(found):,} of {len(rows):,} orders.")
    print_lines([*merger_notes(trained.spans), *fallback_notes(trained, found, estimates)])


@app.command()
def simulate(
    out: options.OutFolder,
    days: Annotated[int, Option(min=1, max=365, help="Days to play.")] = 14,
    orders: Annotated[int, Option(min=20, max=5000, help="Orders a day.")] = 600,
    seed: Seed = 0,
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


def _kinds_of_file(couriers: Path | None, duty: Path | None) -> "dict[str, Sequence[Column]]":
    from shunlu.eta import files

    return {
        "deliveries": files.DELIVERY_COLUMNS,
        "couriers": files.COURIER_COLUMNS if couriers else (),
        "duty": files.DUTY_COLUMNS if duty else (),
    }


def _deliveries(source: "Source", couriers: "Couriers") -> "list[Delivery]":
    from shunlu.eta import files
    from shunlu.tables import Rows

    rows = Rows(source, files.DELIVERY_COLUMNS)
    deliveries = files.read_deliveries(rows, couriers)
    print_lines([*rows.summary(), *rows.table.left_out()])
    rows.require_some()
    return deliveries


def _couriers(path: Path | None, reading: "ReadOptions") -> "Couriers":
    from shunlu.eta import files
    from shunlu.tables import read_rows

    if path is None:
        return {}
    rows = read_rows(path, "couriers", files.COURIER_COLUMNS, reading)
    couriers = files.read_couriers(rows)
    print_lines(rows.summary())
    return couriers


def _duty(path: Path | None, reading: "ReadOptions") -> "list[Event]":
    from shunlu.eta import files
    from shunlu.tables import read_rows

    if path is None:
        return []
    rows = read_rows(path, "duty", files.DUTY_COLUMNS, reading)
    events = files.read_duty(rows)
    print_lines(rows.summary())
    return events


def _check_joined(couriers: Path | None, orders: "Sequence[Order]") -> None:
    if couriers and not any(order.couriers for order in orders):
        raise InvalidInput(
            "NO_ROWS", f"no order_id in {couriers} is that of an order.", "--couriers"
        )


def _whole_minutes(listed: str) -> list[int]:
    found = options.names(listed)
    if not found or not all(each.isdecimal() and len(each) < 5 for each in found):
        raise InvalidInput("BAD_SETTING", f"{listed!r} is not a list such as 2,5,10.", "--minutes")
    return sorted(set(map(int, found)))
