import tempfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags
from shunlu.errors import InvalidInput
from shunlu.terminal import echo, print_table, progress_bar

if TYPE_CHECKING:
    from shunlu.matching.replay.history import History, Policy
    from shunlu.matching.replay.outcome import Outcome
    from shunlu.settings import Settings

_DEFAULT_BATCH_S = 60


@option_groups
def replay(
    roads: options.RoadsFolder,
    orders: options.Orders,
    trips: options.Trips,
    out: options.OutFolder,
    batch_s: Annotated[
        list[int] | None,
        Option(min=1, max=3600, help="Seconds between batches. Repeat it to compare. Default: 60."),
    ] = None,
    walk_m: Annotated[
        int,
        Option(min=0, max=1000, help="The longest walk of an order that has no max_walk_m."),
    ] = 300,
    notice_s: Annotated[
        int,
        Option(
            min=0,
            max=86_400,
            help="How long before its window a row with no posted_time is posted.",
        ),
    ] = 0,
    seed: options.Seed = 0,
    scene: options.TripScene = "one_off",
    config: options.Config = None,
    *,
    read: PlaceReadFlags,
) -> None:
    """Play orders and trips through time, and compare ways of dispatching them."""
    from shunlu.cli.market_files import MarketFiles
    from shunlu.matching.replay import report
    from shunlu.matching.replay.figures import figures_of
    from shunlu.matching.replay.history import (
        POSTED,
        History,
        policies,
        postings,
        with_default_walk,
    )

    if out.exists() and not out.is_dir():
        raise InvalidInput("BAD_OUTPUT", f"{out} is a file, and must be a folder.", "--out")
    market = MarketFiles(roads, orders, trips, scene, config, None, read, [POSTED])
    loaded, snapper = market.load_orders(), market.matcher.snapper
    trips_by_row = {row: trip for row, (trip, _) in market.load_trips().items()}
    if walk_m and not any(order.max_walk_m for order in loaded.values()):
        market.note_if_nobody_can_walk()
    walkers = with_default_walk(market.order_rows, loaded, walk_m)
    history = History(
        postings(market.order_rows, walkers, snapper, notice_s),
        postings(market.trip_rows, trips_by_row, snapper, notice_s),
    )
    anyone_walks = market.roads.has_walking_network and any(
        each.item.max_walk_m for each in history.orders
    )
    compared = policies(batch_s or [_DEFAULT_BATCH_S], anyone_walks=anyone_walks)
    out.mkdir(parents=True, exist_ok=True)
    outcomes = [play_policy(market.settings, roads, history, each, seed) for each in compared]

    figures = figures_of(history, outcomes)
    report.build_report(figures, history, outcomes, market.roads).save(out, figures)
    if refused := outcomes[0].refused_count:
        echo(f"Orders and trips that were posted after their windows had passed: {refused:,}.")
    echo("With simulated cars, and 95% confidence intervals:")
    print_table(report.table(figures))
    echo(report.verdict(figures, compared))
    echo(f"Wrote {out / 'report.html'}.")


def play_policy(
    settings: "Settings", roads: Path, history: "History", policy: "Policy", seed: int
) -> "Outcome":
    from shunlu.app import App, AppSettings
    from shunlu.matching.replay.dispatch import play
    from shunlu.matching.replay.outcome import outcome_of

    with tempfile.TemporaryDirectory() as state:
        # A server's own settings may name its store and its logs, which a replay must not reach.
        own = AppSettings(roads=roads, state=Path(state), matching=settings.matching)
        with (
            closing(App(own, 0, simulated=True)) as app,
            progress_bar(policy.name, len(history.orders) + len(history.trips)) as advance,
        ):
            played = play(app.book, history, policy, seed, advance)
            return outcome_of(history, policy, played, app.roads, app.book.view.snapper)
