import pytest

from shunlu.errors import InvalidInput
from shunlu.experiments.design import Arm, Experiment
from shunlu.experiments.running import logged_experiment
from tests.events.serving import opened_app, search
from tests.matching.books import NOW_S, order, put
from tests.models.graphs import add, times


def design(name, settings, **fields):
    return Experiment(name=name, arms=(Arm("old"), Arm("new", 1, settings)), **fields)


def start(app, experiment):
    return app.experiments.start(experiment, app.rankers.check, NOW_S)


def treatments(app):
    app.refresh_models()
    rankings = (search(app, f"driver-{n}")[1] for n in range(40))
    # Bit 1 is the channel `nearest`.
    return [(each.arms, each.ranker, bool(each.rows["channels"][0] & 2)) for each in rankings]


def test_layers_combine_and_outlast_a_restart(tmp_path):
    add(tmp_path / "models", times(2))
    no_nearest = {band: {"nearest": 0} for band in ("short", "medium", "long")}
    with opened_app(tmp_path, models=tmp_path / "models") as app:
        put(app.book, order("o"))
        start(app, design("model", {"ranker": "one_off/1"}))
        start(app, design("quota", no_nearest, layer="recall"))
        start(app, design("other", {"rule": "nearest"}, layer="riders", scene="rider_side"))
        before = treatments(app)
    assert set(before) == {
        ("model=old;quota=old", "rule", True),
        ("model=old;quota=new", "rule", False),
        ("model=new;quota=old", "one_off/1", True),
        ("model=new;quota=new", "one_off/1", False),
    }
    with opened_app(tmp_path, models=tmp_path / "models") as app:
        assert treatments(app) == before
        app.experiments.ramp("quota", 0, NOW_S)
        app.experiments.stop("model", NOW_S + 5)
    with opened_app(tmp_path, models=tmp_path / "models") as app:
        assert set(treatments(app)) == {("", "rule", True)}
        app.maintain(NOW_S)
    assert logged_experiment(tmp_path / "logs", "model").stopped_s == NOW_S + 5


@pytest.mark.parametrize(
    ("experiment", "cause"),
    [
        (design("x", {}, layer="first"), "first is running in first"),
        (design("first", {}), "first has been used"),
        (design("x", {"short": {"grid": 1}}), "first also sets short.grid"),
        (design("x", {}, scene="moon"), "'moon' is none of one_off"),
        (design("x", {"max_wait_s": 1}), "max_wait_s: an arm cannot set this"),
        (design("x", {"long": {"grid": -1}}), "long.grid: .*greater than or equal to 0"),
        (design("x", {"ranker": "one_off"}), "no version of one_off is promoted"),
        (design("x", {"ranker": "one_off/1"}), "one_off/1 is not a usable model"),
        (design("x", {"ranker": "one_off/2"}), "one_off/2 cannot be read: it does not exist"),
    ],
)
def test_what_could_not_run_is_not_started(tmp_path, experiment, cause):
    add(tmp_path / "models", b"cut short")
    with opened_app(tmp_path, models=tmp_path / "models") as app:
        first = design("first", {"short": {"grid": 9}}, layer="first")
        assert start(app, first) == start(app, first)
        with pytest.raises(InvalidInput, match=cause):
            start(app, experiment)
        assert [each.name for each in app.experiments.all()] == ["first"]
