import shlex
import shutil
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from statistics import quantiles
from typing import Annotated

from typer import Context, Option

from shunlu.cli import assign, match, rank, roads, simulate
from shunlu.terminal import echo

ORDERS, TRIPS = 20_000, 300
SIMULATED_DAYS = 3
MAX_WALK_M = 300
ASSIGNMENT_STEPS = 10_000

_NEXT = """
For your own city, take its OpenStreetMap extract, and tables like {out}/orders.csv and trips.csv:

  {shunlu} roads build city.osm.pbf --out roads
  {shunlu} match --roads roads --orders orders.csv --trips trips.csv \\
      --out matches.csv --map map.html
  {shunlu} replay --roads roads --orders orders.csv --trips trips.csv --out replay
  {shunlu} serve --roads roads"""


def demo(
    context: Context,
    out: Annotated[Path, Option(help="The folder to write.", metavar="DIR")] = Path("demo"),
    everything: Annotated[
        bool, Option("--all", help="Also train and call every other service.")
    ] = False,
) -> None:
    """Simulate a city, train a ranker, start the server, match a driver, and assign them all."""
    import numpy as np
    from msgspec.structs import replace

    from shunlu.roads.network import Roads
    from shunlu.rpc.clients.demo import fits_only_by_walking, push_and_match
    from shunlu.rpc.clients.launch import running_server
    from shunlu.simulator.city import write_city
    from shunlu.simulator.demand import Districts, draw_orders, draw_trips, write_demand
    from shunlu.simulator.market import midnight_of

    echo("1. A simulated city, imported as any OpenStreetMap file is")
    write_city(out / "city.osm")
    roads.build(out / "city.osm", out / "roads")

    echo("\n2. A ranker, from simulated drivers' choices")
    with tempfile.TemporaryDirectory() as logs:
        simulate.simulate(out / "roads", Path(logs), SIMULATED_DAYS)
        rank.train(Path(logs), out / "models", promote=True)

    echo(f"\n3. The server, with {ORDERS:,} simulated orders, of which a quarter will walk")
    network = Roads.load(out / "roads")
    demand, random = Districts(network, seed=0), np.random.default_rng(1)
    midnight_s = midnight_of(datetime.now(network.zone).date() + timedelta(1), network.zone)
    orders = draw_orders(demand, ORDERS, midnight_s, random)
    orders[::4] = [replace(order, max_walk_m=MAX_WALK_M) for order in orders[::4]]
    trips = draw_trips(demand, TRIPS, midnight_s, random)
    flags = ["--roads", out / "roads", "--models", out / "models", "--state"]
    with tempfile.TemporaryDirectory() as state, running_server([*flags, state]) as server:
        answers, latencies_s = push_and_match(server.address, orders, trips)
        by_count = sorted(zip(trips, answers, strict=True), key=lambda pair: pair[1].feasible_count)
        busiest = by_count[3 * TRIPS // 4 :]
        walker = fits_only_by_walking(server.address, orders, busiest)
    trip, answer = busiest[0]
    echo(f"{trip.id} has {answer.feasible_count:,} feasible orders. The best, by {answer.ranker}:")
    echo(
        f"  {'order':<14}{'score':>6}{'detour':>9}{'overlap':>9}{'shared':>8}"
        f"{'pickup':>8}{'walk':>8}"
    )
    for found in answer.matches[:8]:
        pickup = datetime.fromtimestamp(found.pickup_time.seconds, network.zone)
        echo(
            f"  {found.order_id:<14}{found.score:6.2f}{found.detour_s:7.0f} s{found.overlap:9.0%}"
            f"{found.shared_fraction:8.0%}   {pickup:%H:%M}"
            f"{found.pickup_walk_m + found.dropoff_walk_m:6.0f} m"
        )
    if walker:
        found, obstacle = walker
        echo(
            f"{found.order_id} fits {found.trip_id} only by walking: {found.pickup_walk_m:.0f} m "
            f"to the pickup and {found.dropoff_walk_m:.0f} m from the drop-off, for a detour of "
            f"{found.detour_s:.0f} s.\n  From door to door: {obstacle.message}"
        )
    p50_ms, p99_ms = quantiles([1000 * each for each in latencies_s], n=100)[49::49]
    echo(f"MatchOrders over gRPC, {TRIPS} trips: p50 {p50_ms:.2f} ms, p99 {p99_ms:.2f} ms.")

    echo("\n4. The same from files")
    write_demand(out, orders, trips)
    tables = out / "orders.csv", out / "trips.csv", out / "matches.csv"
    match.match(out / "roads", *tables, out / "map.html", trip.id, models=out / "models")

    echo("\n5. All the trips at once, beside booking each order in turn")
    assign.assign(
        out / "roads",
        *tables[:2],
        out / "assignment.csv",
        out / "assignment.html",
        steps=ASSIGNMENT_STEPS,
    )
    if everything:
        from shunlu.cli.demo_all import train_and_call_the_rest

        train_and_call_the_rest(out, context)
    script = Path(sys.executable).with_name("shunlu")
    command = "shunlu" if shutil.which("shunlu") else shlex.quote(str(script))
    echo(_NEXT.format(out=out, shunlu=command))
