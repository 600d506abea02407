"""Runs the rest of `shunlu demo --all`: each service's training commands, and then a call."""

import shlex
import tempfile
import time
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
from typer import Context

from shunlu.roads.network import Roads
from shunlu.rpc.clients.demo import call_each_service
from shunlu.rpc.clients.launch import running_server
from shunlu.simulator.customers import draw_customers, run_trial
from shunlu.simulator.trace_files import write_rides
from shunlu.simulator.traces import simulate_rides
from shunlu.tables import write_table
from shunlu.terminal import echo, print_lines, progress_bar

CUSTOMERS, RIDES = 8000, 400
_PUBLISH = "--models models --promote"
# Two models can fail the promotion gate on these small tables. Deviation has rules in its place.
# Travel has none, so its model is promoted by hand, to show the call.
_COMMANDS = f"""
uplift train trial.csv --treatment arm --control none --outcome ordered --redeemed redeemed \
  --features orders_90d,days_since_order,coupon_share,order_value --learner t --out reports/coupons
coupons plan trial.csv --model reports/coupons --coupon off_2=2 --coupon off_5=5 --budget 3000 \
  --campaign demo {_PUBLISH}
subsidy simulate --queries-a-day 2000 --randomised 10000 --out market
subsidy features market/randomised.csv --history market/observational.csv --out queries.csv
uplift train queries.csv --treatment subsidy --control 0 --outcome ordered \
  --features origin_lat,origin_lng,hour,weekday,price --learner s --out reports/subsidy
subsidy plan market/observational.csv --model reports/subsidy --budget 10000 {_PUBLISH}
safety simulate --bookings 3000 --out bookings
safety train risk bookings/bookings.csv --chat bookings/chat.csv --out reports/risk {_PUBLISH}
safety train responsibility bookings/disputes.csv --positions bookings/positions.csv \
  --out reports/responsibility {_PUBLISH}
safety train deviation rides/points.csv --labels rides/labels.csv --roads roads \
  --out reports/deviation
eta simulate --days 4 --orders 200 --out town
eta train town/deliveries.csv --learners linear,lightgbm --out reports/eta {_PUBLISH}
travel simulate --users 150 --items 240 --out shop
travel train shop/actions.csv --items shop/items.csv --models models
models promote travel --models models
"""


def train_and_call_the_rest(out: Path, context: Context) -> None:
    """Trains the other models and calls their services. `out` has the demo's roads and ranker."""
    echo("\n6. The other services' models, from simulated tables")
    (out / "reports").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as tables:
        for name in ("roads", "models", "reports"):
            Path(tables, name).symlink_to((out / name).resolve())
        with chdir(tables):
            _write_tables()
            for command in _COMMANDS.strip().splitlines():
                _run(shlex.split(command), context)
    echo(f"Their reports are in {out / 'reports'}.")

    echo("\n7. One server, and a call to each service")
    flags = ["--roads", out / "roads", "--models", out / "models", "--state"]
    with tempfile.TemporaryDirectory() as state, running_server([*flags, state]) as server:
        print_lines(f"  {line}" for line in call_each_service(server.address, time.time()))


def _write_tables() -> None:
    random = np.random.default_rng(0)
    write_table(Path("trial.csv"), run_trial(draw_customers(CUSTOMERS, random), random))
    with progress_bar("Simulating rides"):
        rides = simulate_rides(Roads.load(Path("roads")), RIDES, start_s=1_704_096_000)
        write_rides(Path("rides"), list(rides), reviewed=RIDES)


def _run(arguments: list[str], context: Context) -> None:
    echo(f"  shunlu {shlex.join(arguments)}")
    with redirect_stdout(StringIO()):
        context.find_root().command.main(arguments, standalone_mode=False)
