import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags, ReadFlags
from shunlu.cli.server_flags import ServerFlags
from shunlu.errors import InvalidInput, Unsupported
from shunlu.terminal import echo, print_lines, progress_bar, progress_by_stage

if TYPE_CHECKING:
    from shunlu.roads.calibration import RoadCalibration

app = typer.Typer(help="Build, calibrate and route on road maps.", no_args_is_help=True)


@app.command()
def build(
    map_file: Annotated[Path, Argument(metavar="MAP", help="OpenStreetMap PBF or XML.")],
    out: options.OutFolder,
    free_flow: Annotated[
        bool, Option("--free-flow", help="Keep the times of empty roads.")
    ] = False,
    timezone: Annotated[str | None, Option(help="Its IANA zone. Default: looked up.")] = None,
) -> None:
    """Import the roads and paths of an OpenStreetMap extract."""
    from shunlu.roads.build import STAGES, build_roads
    from shunlu.roads.notes import Note

    with progress_by_stage(STAGES) as begin_stage:
        report = build_roads(
            map_file, out, free_flow=free_flow, timezone=timezone, begin_stage=begin_stage
        )
    times = "free-flow" if free_flow else "typical"
    echo(
        f"Wrote {out}: {report.drivable_segments:,} directed segments, "
        f"{times} times, {report.timezone}."
    )
    notes = {
        "Turn restrictions applied": report.restrictions_applied,
        "Of those, timed ones that are taken as always in force": report.restrictions_conditional,
        "Turn restrictions that describe no drive on this map": report.restrictions_unusable,
        **{note.value: report.notes[note] for note in Note},
        "Segments cut off from the network, and left out": report.cut_off_segments,
        "Nodes missing from the file, where their roads are broken": report.missing_nodes,
    }
    print_lines(f"  {note}: {count:,}" for note, count in notes.items() if count)


@app.command()
@option_groups
def route(
    pairs: Annotated[Path, Argument(help="A table of origins and destinations.")],
    roads: options.RoadsFolder,
    out: options.OutTable,
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Add duration_s, distance_m and error to a table of pairs."""
    from shunlu.config import load_settings
    from shunlu.roads.network import Roads
    from shunlu.roads.pairs import PAIR_COLUMNS, route_pairs
    from shunlu.settings import Settings
    from shunlu.tables import check_output, read_rows

    check_output(out)
    settings, network = load_settings(Settings, config, {"datum": read.datum}), Roads.load(roads)
    reading = read.options(network.zone.key, settings.datum)
    reading.check_renames(pairs=PAIR_COLUMNS)
    rows = read_rows(pairs, "pairs", PAIR_COLUMNS, reading)
    with progress_bar("Routing", len(rows)) as advance:
        radius_m = settings.matching.snap_radius_m
        routed = route_pairs(network, rows, out, radius_m, time.time(), advance)
    print_lines([*rows.summary(), f"Wrote {out}: {routed:,} of {len(rows):,} pairs have a route."])


@app.command()
@option_groups
def calibrate(
    roads: options.RoadsFolder,
    out: options.OutFolder,
    trips: Annotated[Path | None, Argument(help="A table of finished trips.")] = None,
    speeds: Annotated[
        Path | None, Option(help="A table of way_id, speed_kmh.", metavar="FILE")
    ] = None,
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Learn real travel times from finished trips, a provider's speeds, or both."""
    from shunlu.config import load_settings
    from shunlu.roads import calibration
    from shunlu.roads.folder import check_writable, write_folder
    from shunlu.roads.network import Roads
    from shunlu.roads.way_speeds import SPEED_COLUMNS, given_speeds_kmh
    from shunlu.settings import Settings
    from shunlu.tables import read_rows

    check_writable(out)
    settings = load_settings(Settings, config, {"datum": read.datum})
    network, given_kmh = Roads.load(roads), None
    reading = read.options(network.zone.key, settings.datum)
    reading.check_renames(trips=calibration.FINISHED_TRIP_COLUMNS, speeds=SPEED_COLUMNS)
    if speeds:
        rows = read_rows(speeds, "speeds", SPEED_COLUMNS, reading)
        given_kmh = given_speeds_kmh(network.streets, rows)
        print_lines([*rows.summary(), f"{(given_kmh > 0).sum():,} segments have a given speed."])
        rows.require_some()
    if trips:
        rows = read_rows(trips, "trips", calibration.FINISHED_TRIP_COLUMNS, reading)
        finished = calibration.finished_trips(network, rows, settings.matching.snap_radius_m)
        print_lines(rows.summary())
        rows.require_some(calibration.MIN_TRIPS)
        with progress_bar("Calibrating", calibration.ROUNDS) as advance:
            result = calibration.calibrate(network, finished, given_kmh, advance=advance)
        network = result.roads
        is_worse = _print_calibration(result)
        if is_worse and (out / "manifest.json").exists():
            message = f"{out} keeps its roads. To write the worse ones, give --out a new folder."
            raise InvalidInput("BAD_OUTPUT", message)
    elif given_kmh is not None:
        network = calibration.with_speeds(network, given_kmh)
    else:
        raise InvalidInput("BAD_SETTING", "Give a table of finished trips, or --speeds, or both.")
    write_folder(out, network.manifest, network.arrays)
    echo(f"Wrote {out}.")


def _print_calibration(result: "RoadCalibration") -> bool:
    """Returns whether the calibrated roads are clearly worse than the input."""
    from shunlu.learning.bootstrap import bootstrap_mean

    errors_s = result.errors_s
    echo(
        f"Trained on {result.train_trips:,} trips in {result.hours_with_trips} of the week's "
        "168 hours; the others follow the typical week.\n"
        f"Mean absolute error on {len(errors_s['before']):,} test trips (95% confidence interval):"
    )
    for method, each_s in errors_s.items():
        echo(f"  {method:<12}{bootstrap_mean(each_s):.0f} s")
    gain_s = bootstrap_mean(errors_s["before"] - errors_s["calibrated"])
    is_worse = gain_s.high <= -1
    if gain_s.low >= 1:
        advice = "Serve the new roads."
    elif is_worse:
        advice = "The new roads are clearly worse, so do not serve them."
    else:
        advice = "That is no clear gain."
    echo(f"The paired reduction in error is {gain_s:z.0f} s. {advice}")
    return is_worse


@app.command()
@option_groups
def traffic(
    speeds: Annotated[
        Path,
        Argument(help="OSRM's from_osm_node,to_osm_node,speed_kmh, or way_id and speed_kmh."),
    ],
    until: Annotated[
        str | None,
        Option(help="Such as 18:00, 2h or 2027-01-31T06:00. Default: 30m.", metavar="TIME"),
    ] = None,
    clear: Annotated[
        bool, Option("--clear", help="Return these roads to the map's own speeds.")
    ] = False,
    *,
    server: ServerFlags,
    read: ReadFlags,
) -> None:
    """Give a running server live speeds. Speed 0 closes a road."""
    from shunlu.cli.until import until_s
    from shunlu.roads.way_speeds import read_speed_table
    from shunlu.rpc.clients.traffic import request_count, send_speeds
    from shunlu.zones import time_zone

    given = read_speed_table(speeds, read.options("UTC"), needs_speeds=not clear)
    given.table.require_some()
    client = server.client()
    if not (map_zone := client.status()["timezone"]):
        raise Unsupported("NO_MAP", f"{server.address} was started with --no-map.")
    zone = time_zone(read.options(map_zone).timezone, "--timezone")
    expires_s = None if until is None else until_s(until, zone, read.date_order, time.time())
    with progress_bar("Sending speeds", request_count(given)) as advance:
        sent = send_speeds(client, given, expires_s, advance, clear=clear)
    print_lines(given.table.summary())
    if not sent.applied_count:
        raise InvalidInput("NO_ROWS", f"No row of {speeds} could be applied.")
    rows = f"{sent.applied_count:,} of {len(given.table):,} rows"
    expiry = f"{datetime.fromtimestamp(sent.expires_s, zone):%Y-%m-%d %H:%M:%S} {zone.key}"
    echo(f"Cleared the roads of {rows}." if clear else f"Applied {rows}, until {expiry}.")
    if sent.unconfirmed_count:
        echo(f"Workers or replicas that have not confirmed it: {sent.unconfirmed_count:,}.")


@app.command()
@option_groups
def reload(
    server: ServerFlags,
    force: Annotated[bool, Option("--force", help="Even if the map is of another area.")] = False,
) -> None:
    """Make a running server read its roads folder again."""
    from shunlu.cli.serve import book_lines

    print_lines(book_lines(server.client().reload_roads(force=force)))
