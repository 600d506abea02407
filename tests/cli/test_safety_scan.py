import csv
import shlex
from pathlib import Path

import pytest

from tests.cli.run import shunlu
from tests.high_street import TOWN
from tests.safety.watch.rides import TURNING_BACK, drive, place
from tests.safety.watch.samples import CITY_FOLDER, city
from tests.test_docs import examples


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return name


def scan(rows, *flags, header="trip_id time lat lng"):
    ran = shunlu("safety", "scan", write("points.csv", header, rows), "--out", "alerts.csv", *flags)
    if ran.error:
        return ran.error, None
    return ran.out, list(csv.DictReader(Path("alerts.csv").read_text("utf-8").splitlines()))


def rows_of(trip_id, *waypoints):
    return [(trip_id, *point) for point in drive(*waypoints)]


def test_alerts_and_a_map_whatever_the_order_of_the_rows():
    stand = rows_of("<b>007", (0, 0), (210, 2100), (900, 2100), (1200, 5000))
    rows = rows_of("12e3", *TURNING_BACK) + stand + rows_of("fine", (0, 0), (500, 5000))
    printed, alerts = scan(rows)
    assert [(a["trip_id"], a["kind"], a["time"]) for a in alerts] == [
        ("12e3", "deviation", "2027-01-15T08:07:30Z"),  # 450 s after the start
        ("<b>007", "abnormal_stop", "2027-01-15T08:10:30Z"),  # 210 + 420 s
    ]
    assert "drew 2 flagged trips in alerts.html" in printed
    assert "&lt;b&gt;007" in Path("alerts.html").read_text("utf-8")
    assert scan(rows[::-1] + rows[::3])[1] == alerts


def test_a_call_for_help_is_an_alert_or_is_named_if_its_trip_has_no_points():
    rows = rows_of("seen", (0, 0), (500, 5000))
    texts = {"seen": "救命", "unseen": "he has a knife", "calm": "on my way"}
    said = [(id, rows[9][1], "rider", text) for id, text in texts.items()]
    printed, alerts = scan(rows, "--chat", write("chat.csv", "trip_id time sender text", said))
    assert [(a["trip_id"], a["kind"]) for a in alerts] == [("seen", "distress")]
    assert "and so no alert: unseen." in " ".join(printed.split())


def test_stops_replace_the_last_point():
    stops = [
        ("t", 0, place(5000).lng, 2),
        ("t", 0, place(-900).lng, 1),
        ("t", 0, place(2100).lng, 0),
    ]
    write("stops.csv", "trip_id latitude lon sequence", stops)
    printed, alerts = scan(
        rows_of("t", *TURNING_BACK) + rows_of("u", (0, 0)), "--stops", "stops.csv"
    )
    assert alerts == []
    assert "Not in stops.csv, and so bound for their last point: 1" in printed


def test_a_jump_at_the_end_is_no_destination_and_bad_rows_are_set_aside():
    rows = rows_of("t", (0, 0), (500, 5000))
    dirt = [("t", rows[-1][1] + 5, 0, 9), ("t", "1999-01-01 00:00", 0, 10), ("t", rows[0][1], 0, 0)]
    printed, alerts = scan(rows + dirt)
    assert alerts == []
    assert "Set aside 2 of 104 rows" in printed


def test_the_riders_phone():
    rows = [(*row, "Driver") for row in rows_of("t", (0, 0), (500, 5000))]
    rows += [(*row, "RIDER") for row in rows_of("t", (0, 0), (500, 0))]
    _, alerts = scan(rows, header="trip_id time lat lng phone")
    assert [alert["kind"] for alert in alerts] == ["phones_apart"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--roads", TOWN.folder), "Are latitude and longitude swapped?"),
        (("--map", "city.osm.pbf"), "must end in .html"),
        (("--out", "points.csv"), "must not be one of the input files"),
        (("--model", "."), "is no model"),
        (("--column", "when=time"), "when is none of ours"),
    ],
)
def test_mistakes_are_named(flags, message):
    swapped = [("t", 1_800_000_000, TOWN.at("a").lng, TOWN.at("a").lat)]
    assert message in scan(swapped, *flags)[0]


def test_the_commands_of_the_manual_run():
    city()
    Path("roads").symlink_to(CITY_FOLDER)
    page = examples("docs/watch.md")
    exec([code for language, code, _ in page if language == "python"][-1], {})
    scripts = "".join(code for language, code, _ in page if language == "sh").replace("\\\n", "")
    for command in scripts.splitlines():
        assert not shunlu(*shlex.split(command)[1:]).error, command
    learned = list(csv.DictReader(Path("learned.csv").read_text("utf-8").splitlines()))
    assert {row["source"] for row in learned if row["kind"] == "deviation"} == {"model"}
    assert Path("model/report.html").exists()
