import pytest

from shunlu.events.event import Kind
from shunlu.events.logs import LogReader
from shunlu.experiments.design import Arm, Experiment
from shunlu.experiments.units import read_units
from shunlu.matching.items import Person
from shunlu.stopwatch import Stopwatch
from tests.events.serving import event, opened_app
from tests.matching.books import DAY_S, EIGHT_S, NOW_S, order, put, trip

COUNTS = "posted", "completed", "shown", "accepted", "cancelled"


def play_day(app, day, unseen_orders, searches):
    """Three orders are listed, and a search reports one event for each, or none."""
    now_s, at_s = NOW_S + day * DAY_S, EIGHT_S + day * DAY_S
    ids = [f"{day}-{n}" for n in range(3)]
    put(app.book, *(order(id, at_s=at_s) for id in ids), now_s=now_s)
    for n in range(unseen_orders):
        put(app.book, order(f"{day}-backwards-{n}", "d", "a", at_s), now_s=now_s)
    for n, (driver, kinds) in enumerate(searches):
        query = trip(f"{day}-{driver}", at_s, driver=Person(driver))
        ranking, _ = app.book.matcher.match_orders(query, 20, now_s, Stopwatch())
        assert ranking.ids == ids
        app.recorder.responses.add(ranking.response(f"{day}-{n}"))
        events = [event(k, f"{day}-{n}", id, now_s) for k, id in zip(kinds, ids, strict=False)]
        app.recorder.record(events * 2, now_s)
    app.maintain(now_s)


@pytest.mark.parametrize(
    ("unit", "during", "before", "enrolled"),
    [
        # Ann's two searches are for one trip. Cy's outcome is not yet due.
        ("user", [[1, 1, 4, 2, 1], [1, 0, 2, 0, 0]], [[1, 1, 2, 1, 0], [0] * 5], 3),
        # All five orders count, and the day before gives the past.
        ("switchback", [[5, 1, 6, 2, 1]], [[4, 1, 2, 1, 0]], 2),
    ],
)
def test_counts_by_unit(tmp_path, unit, during, before, enrolled):
    design = Experiment(name="x", arms=(Arm("a"), Arm("b")), unit=unit, area_resolution=0)
    with opened_app(tmp_path) as app:
        play_day(app, 0, 1, [("ann", [Kind.COMPLETED, Kind.SHOWN])])
        experiment = app.experiments.start(design, app.rankers.check, NOW_S + DAY_S)
        app.refresh_models()
        ann = [("ann", [Kind.CANCELLED]), ("ann", [Kind.SHOWN, Kind.COMPLETED, Kind.CLICKED])]
        play_day(app, 1, 2, [*ann, ("bo", [Kind.SHOWN, Kind.SHOWN])])
        play_day(app, 2, 0, [("cy", [Kind.COMPLETED])])

    units = read_units(LogReader(tmp_path / "logs"), experiment)
    for counts, expected in ((units.during, during), (units.before, before)):
        assert [[counts[name][i] for name in COUNTS] for i in range(len(units.ids))] == expected
    assert [design.arms[arm] for arm in units.arms] == [*map(design.arm_of, units.ids)]
    assert units.enrolled.sum() == enrolled
