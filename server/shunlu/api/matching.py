"""Matches, assigns and replays tables of orders and trips, at the tables' own times."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from shunlu.api.market import Market, SceneName, check_outputs
from shunlu.api.results import Result, TableResult
from shunlu.api.run import (
    Options,
    PathName,
    Run,
    TableLike,
    check_between,
    check_choice,
    check_seed,
    check_whole,
    path_of,
)
from shunlu.errors import InvalidInput
from shunlu.matching.checks import MAX_WALK_M
from shunlu.matching.matcher import DEFAULT_LIMIT, MAX_LIMIT
from shunlu.plain_text import printable
from shunlu.units import DAY_S, HOUR_S

if TYPE_CHECKING:
    from shunlu.matching.replay.history import History, Policy
    from shunlu.matching.replay.outcome import Outcome
    from shunlu.settings import Settings

_DEFAULT_BATCH_S = 60


def match(
    orders: TableLike,
    trips: TableLike,
    *,
    roads: PathName,
    limit: int = DEFAULT_LIMIT,
    scene: SceneName = "one_off",
    models: PathName | None = None,
    config: PathName | None = None,
    explain: bool = False,
    skip_checks: bool = False,
    out: PathName | None = None,
    map_file: PathName | None = None,
    map_trip: str | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Lists the best orders for each trip. The table has a row for each match.

    The report is a map of the trip `map_trip`, or else of the first with a full list.
    """
    from shunlu.matching import files

    run = Run(**options)
    check_whole(limit, 1, MAX_LIMIT, "--limit")
    file = check_outputs(run, out, map_file, orders, trips)
    market = Market(run, roads, orders, trips, scene, config, models, skip_checks=skip_checks)
    loaded = {order.id: order for order in market.load_orders().values()}
    max_walk_m = max(order.max_walk_m for order in loaded.values())
    matched = market.match_trips(limit, max_walk_m, explain=explain)
    files.write_matches(file, matched, market.settings.datum)
    run.say_lines(files.summary(matched, len(loaded)))
    if out:
        run.say(f"Wrote {out}.")
    drawn = files.to_draw(matched, map_trip)

    def draw(page: Path) -> None:
        from shunlu.matching.cost_model import RoadCosts
        from shunlu.matching.map_page import write_map

        write_map(page, RoadCosts(market.roads, market.settings.matching), drawn, loaded)

    if map_file:
        draw(path_of(map_file))
        run.say(f"Drew trip {printable(drawn.trip.id)} in {map_file}.")
    return TableResult(run, file, lambda folder: draw(folder / "report.html"))


def assign(
    orders: TableLike,
    trips: TableLike,
    *,
    roads: PathName,
    time_limit_s: float | None = None,
    objective: Literal["most_riders", "highest_score"] = "most_riders",
    steps: int | None = None,
    seed: int = 0,
    scene: SceneName = "one_off",
    models: PathName | None = None,
    config: PathName | None = None,
    skip_checks: bool = False,
    out: PathName | None = None,
    map_file: PathName | None = None,
    **options: Unpack[Options],
) -> TableResult:
    """Assigns orders to trips, all at once. The table has a row for each order that is served.

    The report is a map of the assignment. With `steps`, the search is repeatable.
    """
    from shunlu.matching.assignment import files
    from shunlu.matching.assignment.map_page import write_map
    from shunlu.matching.assignment.problem import AssignOptions, Objective, check_time_limit

    run = Run(**options)
    check_choice(objective, [each.value for each in Objective], "--objective")
    check_whole(steps or 0, 0, 2**63 - 1, "--steps")
    check_seed(seed)
    file = check_outputs(run, out, map_file, orders, trips)
    if time_limit_s is not None:
        check_time_limit(time_limit_s, "--time-limit-s")
    is_ranked = objective == "highest_score"
    market = Market(
        run,
        roads,
        orders,
        trips,
        scene,
        config,
        models,
        is_ranked=is_ranked,
        skip_checks=skip_checks,
    )
    order_list, trip_list = list(market.load_orders().values()), list(market.load_trips().values())
    time_limit_s = time_limit_s or files.default_time_limit_s(
        len(trip_list), len(order_list), steps
    )
    chosen = AssignOptions(Objective(objective), time_limit_s, steps, seed)
    with run.progress("Assigning"):
        solution, assigned = files.assign_all(market.matcher, trip_list, order_list, chosen)
    files.write_assignment(file, assigned, market.settings.datum)
    lines = files.summary(solution, assigned, len(order_list), len(trip_list))
    run.say_lines(lines)
    if out:
        run.say(f"Wrote {out}.")
    draw = partial(
        write_map, roads=market.roads, assigned=assigned, orders=order_list, summary=lines
    )
    if map_file:
        draw(path_of(map_file))
        run.say(f"Drew it in {map_file}.")
    return TableResult(run, file, lambda folder: draw(folder / "report.html"))


def replay(
    orders: TableLike,
    trips: TableLike,
    *,
    roads: PathName,
    batch_s: Sequence[int] = (),
    walk_m: int = 300,
    notice_s: int = 0,
    seed: int = 0,
    scene: SceneName = "one_off",
    config: PathName | None = None,
    out: PathName | None = None,
    **options: Unpack[Options],
) -> Result:
    """Plays orders and trips through time with simulated cars, and compares ways to dispatch.

    Each of `batch_s` is a policy's time between batches, by default 60.
    `out` is a folder for the report.
    """
    from shunlu.matching.replay import report
    from shunlu.matching.replay.figures import figures_of
    from shunlu.matching.replay.history import (
        POSTED,
        History,
        policies,
        postings,
        with_default_walk,
    )

    run, folder = Run(**options), path_of(out)
    for each_s in batch_s:
        check_between(each_s, 1, HOUR_S, "--batch-s")
    check_whole(walk_m, 0, MAX_WALK_M, "--walk-m")
    check_between(notice_s, 0, DAY_S, "--notice-s")
    check_seed(seed)
    if folder and folder.exists() and not folder.is_dir():
        raise InvalidInput("BAD_OUTPUT", f"{out} is a file, and must be a folder.", "--out")
    market = Market(run, roads, orders, trips, scene, config, None, [POSTED], is_ranked=False)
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
    compared = policies(list(batch_s) or [_DEFAULT_BATCH_S], anyone_walks=anyone_walks)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    outcomes = [
        play_policy(run, market.settings, path_of(roads), history, each, seed) for each in compared
    ]
    figures = figures_of(history, outcomes)

    def write_reports(folder: Path) -> None:
        report.build_report(figures, history, outcomes, market.roads).save(folder, figures)

    if refused := outcomes[0].refused_count:
        run.say(f"Orders and trips that were posted after their windows had passed: {refused:,}.")
    run.say("With simulated cars, and 95% confidence intervals:")
    run.say_table(report.table(figures))
    run.say(report.verdict(figures, compared))
    if folder:
        write_reports(folder)
        run.say(f"Wrote {folder / 'report.html'}.")
    return Result(run, write_reports)


def play_policy(
    run: Run, settings: "Settings", roads: Path, history: "History", policy: "Policy", seed: int
) -> "Outcome":
    from shunlu.app import App, AppSettings
    from shunlu.matching.replay.dispatch import play
    from shunlu.matching.replay.outcome import outcome_of

    with tempfile.TemporaryDirectory() as state:
        # A server's own settings may name its store and its logs, which a replay must not reach.
        own = AppSettings(roads=roads, state=path_of(state), matching=settings.matching)
        with (
            closing(App(own, 0, simulated=True)) as app,
            run.progress(policy.name, len(history.orders) + len(history.trips)) as advance,
        ):
            played = play(app.book, history, policy, seed, advance)
            return outcome_of(history, policy, played, app.roads, app.book.view.snapper)
