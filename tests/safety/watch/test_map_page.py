import re
from zoneinfo import ZoneInfo

from shunlu.geo import Place
from shunlu.safety.watch import map_page
from shunlu.safety.watch.alerts import Alert, AlertKind
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.points import Point
from shunlu.safety.watch.trip import WatchedTrip
from tests.high_street import TOWN
from tests.safety.watch.rides import START_S

HANGZHOU, PORTO = Place(30.25, 120.15), Place(41.15, -8.61)


def trip_with(id, *kinds, at=HANGZHOU, is_placed=True):
    trip = WatchedTrip.starting(id, START_S, [PlannedStop(Place(at.lat + 0.01, at.lng))])
    if is_placed:
        trip.add_points(0, [Point(START_S, at.lat, at.lng)])
    place = at if is_placed else None
    trip.alerts = tuple(
        Alert(kind, id, AlertKind(kind), START_S, START_S, None, place, ()) for kind in kinds
    )
    return trip


def page_of(folder, trips, roads=None):
    map_page.write_map(folder / "page.html", "points.csv", trips, roads, ZoneInfo("UTC"))
    return (folder / "page.html").read_text("utf-8")


def test_every_kind_has_a_rank():
    assert sorted(map_page.GRAVEST_FIRST) == sorted(AlertKind)


def test_the_gravest_trips_are_drawn_first_and_the_filters_count_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(map_page, "MAX_DRAWN_TRIPS", 4)
    trips = [
        trip_with("silent", "lost_signal"),
        trip_with("apart", "phones_apart"),
        trip_with("007", "deviation"),
        trip_with("stood", "abnormal_stop"),
        trip_with("quiet"),
        trip_with("1e3", "lost_signal", "deviation", "abnormal_stop"),
        trip_with("<i>", "distress"),
    ]
    page = page_of(tmp_path, trips)
    assert re.findall("<b>(.*?)</b>", page) == ["&lt;i&gt;", "1e3", "stood", "007"]
    assert re.findall(r'value="\w+"(.*?)</label>', page) == [
        " checked>all (4 of 6)",
        ">distress (1)",
        ">abnormal stop (2)",
        ">deviation (2)",
        " disabled>phones apart (0 of 1)",
        ">lost signal (1 of 2)",
    ]


def test_times_are_local_to_each_trip_or_to_the_map(tmp_path):
    # START_S is 08:00 UTC on 15 January, when Portugal keeps UTC and China is 8 hours ahead.
    trips = [trip_with("a", "deviation"), trip_with("b", "deviation", at=PORTO)]
    shown = re.findall(r'"zone">(.*?)<.*?15 Jan (\d\d:\d\d)', page_of(tmp_path, trips))
    assert shown == [("Asia/Shanghai", "16:00"), ("Europe/Lisbon", "08:00")]
    assert "Times are in Asia/Shanghai." in page_of(tmp_path, trips[:1])
    assert f"Times are in {TOWN.roads.zone.key}." in page_of(tmp_path, trips, TOWN.roads)


def test_a_call_for_help_with_no_position_is_listed_and_gets_no_pin(tmp_path):
    page = page_of(tmp_path, [trip_with("t", "distress", is_placed=False)])
    assert "No position had been reported." in page
    assert "pin alert" not in page
