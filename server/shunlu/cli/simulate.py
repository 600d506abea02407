import tempfile
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.errors import InvalidInput
from shunlu.folders import check_new
from shunlu.terminal import echo, print_lines, progress_bar

if TYPE_CHECKING:
    from shunlu.roads.network import Roads
    from shunlu.simulator.demand import Demand
    from shunlu.tables import ReadOptions

_FIRST_DAY = datetime.fromisoformat("2024-01-01")


@option_groups
def simulate(
    roads: options.RoadsFolder,
    out: Annotated[Path, Option(help="The folder for the logs.", metavar="LOGS")],
    days: Annotated[int, Option(min=1, max=365, help="Days to simulate.")] = 7,
    trips: Annotated[
        Path | None, Option(help="Draw the demand from these real trips.", metavar="FILE")
    ] = None,
    orders: Annotated[int, Option(min=1, max=1_000_000, help="Orders a day.")] = 4000,
    drivers: Annotated[
        int, Option(min=1, max=1_000_000, help="Drivers in all. A third drive each day.")
    ] = 2400,
    experiment: Annotated[
        list[Path] | None, Option(help="Run this experiment.", metavar="FILE.toml")
    ] = None,
    before: Annotated[int, Option(min=0, help="Days before the experiments start.")] = 0,
    start: Annotated[
        datetime, Option(formats=["%Y-%m-%d"], help="The first day.", show_default="2024-01-01")
    ] = _FIRST_DAY,
    seed: options.Seed = 0,
    models: options.Models = None,
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Run simulated drivers and riders against the real engine, and write the server's logs."""
    from shunlu.app import App
    from shunlu.config import load_settings
    from shunlu.events.settings import LogSettings
    from shunlu.experiments.design import read_experiment
    from shunlu.folders import staged_folder
    from shunlu.settings import Settings
    from shunlu.simulator.market import LEAD_S, Market, midnight_of

    designs = [read_experiment(file) for file in experiment or ()]
    if before >= days:
        raise InvalidInput("BAD_SETTING", "must be less than --days.", "--before")
    if not 1971 <= start.year <= 2999:
        raise InvalidInput("BAD_SETTING", "must be from 1971 to 2999.", "--start")
    check_new(out)
    dates = [start.date() + timedelta(number) for number in range(days)]
    flags = {"roads": roads, "no_map": False, "models": models, "datum": read.datum}
    # Staged, so that a run that is cut short leaves nothing that looks complete.
    with tempfile.TemporaryDirectory() as state, staged_folder(out) as staged:
        logs = LogSettings(folder=staged, keep_days=days + 2, max_gb=1e9, min_free_gb=0)
        # A server's own settings may name its store, which simulated orders must never reach.
        settings = load_settings(Settings, config, flags).model_copy(
            update={"state": Path(state), "logs": logs, "store": None, "workers": 1}
        )
        with closing(App(settings, 0, simulated=True)) as app:
            zone = app.roads.zone
            for number in range(len(designs)):
                app.rankers.check(designs[: number + 1])
            reading = read.options(zone.key, settings.datum)
            demand = demand_of(app.roads, seed, trips, reading)
            market = Market(
                app.book,
                app.recorder,
                app.maintain,
                demand,
                orders_a_day=orders,
                drivers=drivers,
                seed=seed,
            )
            with progress_bar("Simulating", days) as advance:
                for number, day in enumerate(dates):
                    for design in designs if number == before else ():
                        app.experiments.start(
                            design, app.rankers.check, midnight_of(day, zone) - LEAD_S
                        )
                        app.refresh_models()
                    market.schedule_day(day)
                    market.run_until(midnight_of(day + timedelta(1), zone) - LEAD_S)
                    advance()
                end_s = midnight_of(dates[-1] + timedelta(2), zone)
                market.run_until(end_s)
                app.maintain(end_s)
                app.recorder.folder.merge(end_s + LEAD_S)
    counts = ", ".join(
        f"{market.counts[name]:,} {name}"
        for name in ("orders", "searches", "shown", "accepted", "completed")
    )
    echo(f"Wrote {out}: {days} simulated {'day' if days == 1 else 'days'}; {counts}.")


def demand_of(roads: "Roads", seed: int, trips: Path | None, reading: "ReadOptions") -> "Demand":
    from shunlu.simulator.demand import REAL_TRIP_COLUMNS, Districts, RealTrips
    from shunlu.tables import read_rows

    if trips is None:
        return Districts(roads, seed)
    reading.check_renames(trips=REAL_TRIP_COLUMNS)
    rows = read_rows(trips, "trips", REAL_TRIP_COLUMNS, reading)
    demand = RealTrips(roads, rows)
    print_lines(rows.summary())
    rows.require_some()
    return demand
