"""The manual's examples run, and its lists are whole."""

import doctest
import re
import shutil
import subprocess
import tomllib
from contextlib import redirect_stdout
from io import StringIO
from itertools import pairwise
from pathlib import Path

import duckdb
import pytest

from shunlu import api
from shunlu.config import load_settings
from shunlu.experiments.design import read_experiment
from shunlu.matching.ranking.features import CALENDAR, CONTEXT, REAL_TIME
from shunlu.roads.build import build_roads
from shunlu.settings import Settings
from shunlu.simulator.city import write_city
from tests.cli.run import shunlu
from tests.events.serving import opened_app, search
from tests.matching.books import order, put
from tests.models.graphs import add, times
from tests.rpc.backend import serving

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    *(f"docs/{p}.md" for p in ("api", "assignment", "integrating", "operations", "settings")),
]
MANUAL = "\n".join(page.read_text("utf-8") for page in sorted(ROOT.glob("docs/*.md")))
ADDRESS = "localhost:50051"


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page):
    """Each block's language, its code, and the `text` block after it, which is what it prints."""
    blocks = [*re.findall(r"^```(\w+)\n(.*?)^```", read(page), re.M | re.S), ("", "")]
    return [
        ("grpcurl" if code.startswith("grpcurl") else language, code, shown * (kind == "text"))
        for (language, code), (kind, shown) in pairwise(blocks)
    ]


def pages_with(language):
    return [page for page in PAGES if any(each[0] == language for each in examples(page))]


@pytest.fixture(scope="module")
def city(tmp_path_factory):
    """Started with the example from the page on settings."""
    home = tmp_path_factory.mktemp("docs")
    write_city(home / "city.osm")
    build_roads(home / "city.osm", home / "roads")
    (toml,) = (code for language, code, _ in examples("docs/settings.md") if language == "toml")
    (home / "shunlu.toml").write_text(toml)
    with serving("--config", "shunlu.toml", "--http-port", 0, cwd=home) as backend:
        yield backend


@pytest.fixture(scope="module")
def python_output(city):
    """By page. The README goes last, since its grpcurl call finds the order that it has stored."""
    printed = {}
    for page in reversed(PAGES):
        city.clear()
        names, printed[page] = {}, []
        for language, code, shown in examples(page):
            if language == "python":
                with redirect_stdout(StringIO()) as out:
                    exec(compile(code.replace(ADDRESS, city.server.address), page, "exec"), names)
                printed[page].append((out.getvalue(), shown))
    return printed


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_examples_print_what_the_page_shows(python_output, page):
    for printed, shown in python_output[page]:
        assert printed == shown


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
@pytest.mark.usefixtures("python_output")
@pytest.mark.parametrize("page", pages_with("grpcurl"))
def test_grpcurl_examples_print_what_the_page_shows(city, page):
    for language, code, shown in examples(page):
        if language == "grpcurl":
            assert ADDRESS in code
            command = code.replace(ADDRESS, city.server.address)
            printed = subprocess.check_output(["sh", "-c", command], text=True, timeout=60)
            assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


@pytest.mark.parametrize("page", pages_with("toml"))
def test_toml_examples_are_settings(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, code, _ in examples(page):
        if language == "toml":
            for name in re.findall(r'"(\S+\.(?:pem|key))"', code):
                Path(name).touch()
            Path("example.toml").write_text(code)
            loaded = load_settings(Settings, Path("example.toml"), {}).model_dump(mode="json")
            assert flat(tomllib.loads(code)).items() <= flat(loaded).items()


def example(page, wanted):
    ((code, shown),) = (each[1:] for each in examples(page) if each[0] == wanted)
    return code, shown


def test_the_page_quotes_the_whole_example_backend():
    assert ("python", read("examples/backend.py"), "") in examples("docs/integrating.md")


def test_the_query_of_the_logs_runs():
    code, _ = example("docs/logs.md", "sql")
    found = duckdb.sql(code.replace("shunlu-state/logs", str(ROOT / "tests/events/format_1")))
    # Both were shown, and the first was completed, which implies that it was accepted.
    assert found.fetchall() == [("rule", 1, 1, 1), ("rule", 2, 1, 0)]


def test_the_page_lists_every_column_of_the_logs():
    files = ROOT.glob("tests/events/format_1/*/2*.parquet")
    columns = {name for file in files for name in duckdb.read_parquet(str(file)).columns}
    undocumented = columns - set(re.findall(r"`(\w+)`", read("docs/logs.md")))
    assert undocumented <= {*CONTEXT, *REAL_TIME, *CALENDAR}


def test_a_model_made_as_the_page_says_serves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example("docs/models.md", "python")[0], {})
    assert not shunlu("models", "promote", "one_off/1", "--models", "models").error
    with opened_app(tmp_path, models=Path("models")) as app:
        put(app.book, order("o", price_minor=1000))
        _, ranking = search(app)
    # With no detour, the sigmoid of 0.001 × 1,000.
    assert (ranking.ranker, ranking.rows["score"][0]) == ("one_off/1", pytest.approx(0.7311, 1e-3))


def test_the_example_experiment_can_start(tmp_path):
    (tmp_path / "x.toml").write_text(example("docs/experiments.md", "toml")[0])
    for _ in range(2):
        add(tmp_path / "models", times(1))
    with opened_app(tmp_path, models=tmp_path / "models") as app:
        app.experiments.start(read_experiment(tmp_path / "x.toml"), app.rankers.check, 0)
        assert [len(each.arms) for each in app.experiments.running()] == [2]


def flat(section, prefix=""):
    found = {}
    for key, value in section.items():
        found |= (
            flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return found


def documented_settings():
    """A default's section is named by its column, or else by the heading above its table."""
    found, heading, prefixes = {}, "", None
    for line in MANUAL.splitlines():
        cells = [cell.strip(" `") for cell in line.strip("|").split("|")]
        if not line.startswith("|"):
            heading, prefixes = (line if line.startswith("## ") else heading), None
        elif line.startswith("| setting |"):
            named = (re.search(r"\[(.*)\]", heading + column) for column in cells[1:-1])
            prefixes = [f"{section[1]}." if section else "" for section in named]
        elif prefixes and line.startswith("| `"):
            for prefix, cell in zip(prefixes, cells[1:-1], strict=True):
                default = None if cell == "unset" else tomllib.loads(f"x = {cell}")["x"]
                for scene in ("one_off", "regular", "nearby", "cross_city", "rider_side"):
                    found[prefix.replace("*", scene) + cells[0]] = default
    return found


def test_the_page_lists_exactly_the_settings_and_their_defaults():
    actual = flat(Settings().model_dump(mode="json"))
    rounded = {k: round(v, 4) if isinstance(v, float) else v for k, v in actual.items()}
    assert documented_settings() == rounded


def test_every_call_is_listed():
    protos = "".join(map(read, ROOT.glob("proto/shunlu/v1/*.proto")))
    calls = set(re.findall(r"^ *rpc (\w+)", protos, re.M))
    assert "MatchOrders" in calls
    assert calls <= set(re.findall(r"`(\w+)`", MANUAL))


def test_the_page_lists_exactly_the_metrics(city):
    served = re.findall(r"^# TYPE (shunlu_\w+)(?<!_created) ", city.metrics_page(), re.M)
    assert set(served) == set(re.findall(r"^\| `(shunlu_\w+)`", MANUAL, re.M))


def test_the_page_lists_exactly_the_functions_of_the_python_api():
    rows = read("docs/python.md").partition("## Results")[2].splitlines()
    named = {
        name
        for row in rows
        for name in re.findall(r"`(\w+)`", row.split(" | ")[0])
        if row[0] == "|"
    }
    assert named == set(api.__all__)
    assert all(getattr(api, name).__doc__ for name in named)


def test_the_example_of_the_python_api_prints_what_the_page_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_city(tmp_path / "city.osm")
    build_roads(tmp_path / "city.osm", tmp_path / "demo/roads")
    code, shown = example("docs/python.md", "python")
    exec(code, {})
    assert capsys.readouterr().out == shown
