from itertools import pairwise

import numpy as np
import pytest

from benchmarks.safety.porto_trips import TaxiTrip, with_phone_noise
from shunlu.roads.build import build_roads, index_streets
from shunlu.roads.traffic import RoadTraffic
from shunlu.safety.watch.plans import PlannedStop
from shunlu.safety.watch.points import Point, PointWithAccuracy
from shunlu.simulator.trace_driving import Path, reported
from tests.safety.watch.rides import START_S, TURNING_BACK, drive, judged, place, stop, timeline
from tests.towns import draw, rebuilt

STRAIGHT = (0, 0), (500, 5000)


def kinds(*arguments, **keywords):
    return [alert.kind for alert in judged(*arguments, **keywords)]


@pytest.mark.parametrize("lng", [10, 179.99])
def test_turning_back_is_one_deviation(lng):
    (alert,) = judged(drive(*TURNING_BACK, lng=lng), [PlannedStop(place(5000, lng=lng))])
    # A window of 150 m the wrong way scores 150 / 14 + 0.5 × 15 = 18.2, so the 15th has 273.2.
    # The 15th also takes the car 150 m off the route, for 1.5, and the 16th passes 275.
    assert timeline([alert])[0][:3] == ("deviation", 210, 450)
    assert 510 < alert.end_s - START_S < 810
    assert [reason.code for reason in alert.reasons] == ["LOST_S", "STRAYED_M", "AWAY_S"]
    assert alert.reasons[1].sentence == "It has moved 300 m further from the route."
    assert (alert.place.lat, alert.source) == (0, "rules")


def test_a_short_wrong_turn_is_nothing_and_two_long_ones_are_two_alerts():
    assert kinds(drive((0, 0), (200, 2000), (290, 1100), (680, 5000))) == []
    twice = drive(*TURNING_BACK[:3], (1000, 4000), (1300, 1000), (1700, 5000))
    assert kinds(twice) == ["deviation"] * 2


def test_driving_on_past_the_destination_is_a_deviation():
    assert kinds(drive((0, 0), (900, 9000))) == ["deviation"]


@pytest.mark.parametrize("off_m", [0, 350])
def test_the_way_to_a_stop_is_no_deviation_even_if_its_pin_is_a_street_away(off_m):
    assert kinds(drive(*TURNING_BACK), [stop(2100), stop(-900, off_m), stop(5000)]) == []


def test_passing_a_later_stop_does_not_serve_it():
    there_and_back = drive((0, 0), (600, 6000), (1000, 2000))
    assert kinds(there_and_back, [stop(6000, is_pickup=True), stop(2000)]) == []


@pytest.mark.parametrize("jumps", [[0], [40], [40, 41], [-1]])
def test_jumps_raise_nothing(jumps):
    points = drive(*STRAIGHT)
    for i in jumps:
        points[i] = points[i]._replace(lng=9.0 if i else 10.04)
    assert kinds(points) == []


def test_a_stand_is_one_alert_through_noise_and_a_stray_fix():
    path = Path(np.array(drive((0, 0), (210, 2100), (1410, 2100), (1700, 5000))))
    points = reported(path, np.random.default_rng(0), 5, 15)
    points[90] = Point(START_S + 450, 0, place(2300).lng)
    ((kind, began, raised, ended),) = timeline(judged(points))
    assert (kind, raised - began) == ("abnormal_stop", 420)
    assert (began, ended) == (pytest.approx(210, abs=30), pytest.approx(1410, abs=45))


STANDING = (0, 0), (210, 2100), (1410, 2100), (1700, 5000)


def moved(point, north_m):
    return point._replace(lat=point.lat + place(0, north_m).lat)


def test_jumps_that_last_hide_no_stand():
    points = [moved(p, 80 * (p.time_s % 240 < 20)) for p in drive(*STANDING)]
    ((kind, began, raised, _),) = timeline(judged(points))
    assert (kind, began, raised) == ("abnormal_stop", 210, 630)


@pytest.mark.parametrize("seed", range(5))
def test_drift_hides_no_stand(seed):
    trip = TaxiTrip("t", drive(*STANDING), (0, 0))
    assert kinds(with_phone_noise(trip, np.random.default_rng(seed)).points) == ["abnormal_stop"]


def coarse(points, from_s, to_s, off_m, accuracy_m):
    """The fixes of that time alternate between two places, a minute in each."""
    return [
        PointWithAccuracy(*moved(p, off_m * (-1) ** (p.time_s // 60)), accuracy_m)
        if from_s < p.time_s - START_S < to_s
        else p
        for p in points
    ]


@pytest.mark.parametrize(("accuracy_m", "expected"), [(10, ["phones_apart"]), (400, [])])
def test_phones_are_apart_only_beyond_their_accuracy(accuracy_m, expected):
    rider = coarse(drive(*STRAIGHT), 100, 400, 500, accuracy_m)
    assert kinds(drive(*STRAIGHT), riders={"": rider}) == expected


def test_coarse_fixes_still_show_a_rider_who_is_far_behind():
    rider = coarse(drive((0, 0), (100, 1000), (500, 1000)), 100, 500, 0, 410)
    # The gap passes twice the accuracy at 182 s.
    (alert,) = judged(drive(*STRAIGHT), riders={"": rider})
    assert timeline([alert])[0][:3] == ("phones_apart", 185, 245)


def test_fixes_from_cell_towers_hide_no_stand_and_make_no_deviation():
    assert kinds(coarse(drive(*STANDING), 300, 1400, 400, 500)) == ["abnormal_stop"]
    assert kinds(coarse(drive((0, 0), (2000, 5000)), 100, 1900, 700, 800)) == []


@pytest.mark.parametrize(
    ("waypoints", "stops", "expected"),
    [
        pytest.param([(210, 2100), (330, 2100)], [], [], id="a long light"),
        pytest.param([(210, 2100), (1410, 2600)], [], [], id="20 minutes at a creep"),
        pytest.param([(210, 2100), (810, 2150)], [], [], id="10 minutes, a car's length each"),
        pytest.param([(210, 2100), (450, 2340), (1050, 2340)], [], [], id="still, in a jam"),
        pytest.param([(210, 2100), (450, 2340), (1350, 2340)], [], ["abnormal_stop"], id="longer"),
        pytest.param([(210, 2100), (3000, 2100)], [stop(2150)], [], id="at a planned stop"),
        pytest.param([(600, 0)], [], [], id="slow to set off"),
    ],
)
def test_what_is_an_abnormal_stop(waypoints, stops, expected):
    points = drive((0, 0), *waypoints, (waypoints[-1][0] + 400, 5000))
    assert kinds(points, [*stops, stop(5000)]) == expected


def test_a_rider_left_behind():
    (alert,) = judged(drive(*STRAIGHT), riders={"ann": drive((0, 0), (102, 1020), (500, 1020))})
    # The gap passes 300 m at 132 s. In the window at 465 s the car is near the destination.
    assert (timeline([alert]), alert.rider_id) == ([("phones_apart", 135, 195, 465)], "ann")


def test_phones_that_report_at_different_moments_on_a_motorway_are_together():
    driver, rider = drive((0, 0), (600, 21_000), every_s=30), drive((25, 875), (595, 20_825))
    assert kinds(driver, [stop(21_000)], riders={"": rider}) == []


def test_riders_count_only_between_their_own_stops():
    stops = [stop(1000, is_pickup=True, rider_id="ann"), stop(3000, rider_id="ann"), stop(5000)]
    ann = drive((0, 1000), (100, 1000), (300, 3000), (500, 3000))
    assert kinds(drive(*STRAIGHT), stops, riders={"ann": ann, "bo": drive(*STRAIGHT)}) == []
    never_got_in = drive((0, 1000), (500, 1000))
    assert kinds(drive(*STRAIGHT), stops, riders={"ann": never_got_in}) == ["phones_apart"]


def test_a_gap_is_a_lost_signal():
    points = [p for p in drive(*STRAIGHT) if not 100 < p.time_s - START_S < 350]
    assert timeline(judged(points)) == [("lost_signal", 100, 280, 350)]


def test_the_riders_phone_stands_in_when_the_driver_switches_off():
    found = kinds(drive((0, 0), (120, 1200)), riders={"": drive(*TURNING_BACK)})
    assert found == ["lost_signal", "deviation"]


@pytest.fixture(scope="module")
def river():
    picture = """
        a--------b
                 |
        d--------c
    """
    return draw(picture, ways={"abcd": {}}, metres_per_edge=1500)


def along(town, names):
    """At 10 m/s. The long sides are 4.5 km, and the bridge 1.5."""
    times_s = np.cumsum([0, *(150 if "".join(p) in "bcb" else 450 for p in pairwise(names))])
    rows = [
        (START_S + t, town.at(n).lat, town.at(n).lng) for t, n in zip(times_s, names, strict=True)
    ]
    return reported(Path(np.array(rows)), np.random.default_rng(0), 5, 3)


def test_the_map_knows_that_the_way_to_the_bridge_leads_away_first(river):
    stops = [PlannedStop(river.at("d"))]
    assert kinds(along(river, "abcd"), stops, roads=river.roads) == []
    assert kinds(along(river, "abcd"), stops) == ["deviation"]


def test_a_town_in_open_country_gives_the_alert_that_free_flow_gives():
    ways = {"abcd": {}} | {"".join(pair): {} for pair in pairwise("dstuvwxyz")}
    country = draw(
        "a--------b\n         |\nd--------c\n|\ns--t--u--v--w--x--y--z",
        ways=ways,
        metres_per_edge=1500,
    )
    streets = country.roads.streets
    # The town's one link has a factor of 3, and the map's mean is (3 + 8) / 9.
    traffic = RoadTraffic.slowed(streets, np.where(streets.way_id == 1, 3, 1))
    points, stops = along(country, "cba"), [PlannedStop(country.at("d"))]
    free, slowed = (
        judged(points, stops, roads=roads)
        for roads in (country.roads, index_streets(streets, traffic, country.roads.manifest))
    )
    assert [alert.kind for alert in free] == ["deviation"]
    assert timeline(slowed) == timeline(free)


def test_a_map_with_traffic_gives_the_alert_that_free_flow_gives(river, tmp_path):
    build_roads(river.osm_file, tmp_path / "roads", timezone="UTC")
    points, stops = along(river, "cba"), [PlannedStop(river.at("d"))]
    free, slowed = (
        judged(points, stops, roads=town.roads)
        for town in (river, rebuilt(river, tmp_path / "roads"))
    )
    assert [alert.kind for alert in free] == ["deviation"]
    assert timeline(slowed) == timeline(free)
