import math
from pathlib import Path
from typing import Annotated

from typer import Option

from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.cli.server_flags import ServerFlags
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, progress_bar

DEFAULT_MIX = (
    "MatchOrders=60,MatchTrips=10,UpsertOrders=10,UpsertTrips=5,RemoveOrders=5,RecordEvents=10"
)
_JOURNEYS = 20_000
_MAX_CALLS_A_STEP = 10_000_000


@option_groups
def load(
    roads: Annotated[Path, Option(help="The roads that the server has.", metavar="DIR")],
    out: Annotated[Path, Option(help="For report.html and report.json.", metavar="DIR")],
    rates: Annotated[str, Option(help="Calls a second, one step each.")] = "50,100,200,400",
    seconds: Annotated[float, Option(min=0.1, help="How long a step lasts.")] = 15,
    mix: Annotated[str, Option(help="Each call's weight.")] = DEFAULT_MIX,
    open_orders: Annotated[int, Option(min=0, help="Posted before the first step.")] = 20_000,
    open_trips: Annotated[int, Option(min=0, help="Posted before the first step.")] = 2000,
    ahead_minutes: Annotated[
        float, Option(min=0, max=1440, help="Journeys start from now until then.")
    ] = 240,
    connections: Annotated[int, Option(min=1, max=1000, help="Several for each worker.")] = 16,
    trips: Annotated[
        Path | None, Option(help="Draw the places from these real trips.", metavar="FILE")
    ] = None,
    beside_others: Annotated[
        bool, Option("--beside-others", help="Even if the book holds real orders or trips.")
    ] = False,
    *,
    server: ServerFlags,
    read: PlaceReadFlags,
) -> None:
    """Send a server synthetic calls at set rates, and plot its latency against the rate."""
    import numpy as np

    from shunlu.cli.load_report import print_step, verdict, write_report
    from shunlu.cli.simulate import demand_of
    from shunlu.roads.network import Roads
    from shunlu.rpc.clients.load.steps import run_step, traffic_to
    from shunlu.simulator.demand import draw_orders, draw_trips, on_roads

    weights, rates_per_s = _weights(mix), [_positive(r, "--rates") for r in rates.split(",")]
    if not max(rates_per_s) * seconds <= _MAX_CALLS_A_STEP:
        message = f"a step may have at most {_MAX_CALLS_A_STEP:,} calls."
        raise InvalidInput("BAD_SETTING", message, "--seconds")
    out.mkdir(parents=True, exist_ok=True)
    network, random = Roads.load(roads), np.random.default_rng(0)
    reading = read.options(network.zone.key)
    demand = demand_of(network, 0, trips, reading)
    drawn = draw_orders(demand, _JOURNEYS, 0, random), draw_trips(demand, _JOURNEYS, 0, random)
    journeys = on_roads(network, drawn[0]), on_roads(network, drawn[1])
    client, steps = server.client(), []
    with traffic_to(client, connections, journeys, reading.datum, 60 * ahead_minutes) as traffic:
        if not beside_others:
            traffic.check_book_is_ours()
        with progress_bar("Filling the book"):
            traffic.post("Orders", open_orders)
            traffic.post("Trips", open_trips)
        for rate_per_s in sorted(rates_per_s):
            steps.append(run_step(traffic, weights, rate_per_s, seconds))
            print_step(steps[-1])
            # The report is rewritten after each step, in case the server fails in the next.
            write_report(out, steps, seconds, traffic.rejected)
    for reason, count in traffic.rejected.most_common():
        echo(f"{count:,} items were rejected as {reason}.")
    echo(verdict(steps))
    echo(f"Wrote {out / 'report.html'} and report.json.")


def _weights(mix: str) -> dict[str, float]:
    from shunlu.rpc.clients.load.traffic import CALLS

    weights = {}
    for pair in mix.split(","):
        name, _, weight = (part.strip() for part in pair.partition("="))
        if name not in CALLS:
            raise InvalidInput("BAD_SETTING", f"{name!r} is none of {', '.join(CALLS)}.", "--mix")
        weights[name] = _positive(weight or "1", "--mix")
    return weights


def _positive(text: str, flag: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise InvalidInput("BAD_SETTING", f"{text!r} is not a number above 0.", flag)
    return number
