import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shunlu.errors import InvalidInput
from shunlu.geo import Datum, Place, checked_place, distance_m

BEIJING, SHANGHAI = (39.911954, 116.377817), (31.1774276, 121.5272106)


@pytest.mark.parametrize(
    ("wgs84", "gcj02"), [(BEIJING, (39.913345, 116.384047)), (SHANGHAI, (31.175304, 121.531542))]
)
def test_gcj02_both_ways(wgs84, gcj02):
    assert distance_m(Place(*Datum.GCJ02.from_wgs84(*wgs84)), Place(*gcj02)) < 2
    assert distance_m(checked_place(*gcj02, None, Datum.GCJ02, "pickup"), Place(*wgs84)) < 2


def test_bd09_both_ways():
    # GCJ-02 to BD-09, as the coordtransform library gives it.
    wgs84, bd09 = Datum.GCJ02.to_wgs84(39.915, 116.404), (39.92133699351021, 116.41036949371029)
    assert Datum.BD09.from_wgs84(*wgs84) == pytest.approx(bd09, abs=1e-7)
    assert Datum.BD09.to_wgs84(*bd09) == pytest.approx(wgs84, abs=1e-7)


@pytest.mark.parametrize("datum", Datum)
def test_a_stop_that_is_sent_back_has_moved_under_a_millimetre(datum):
    for stop in np.random.default_rng(0).uniform((-60, -178), (70, 178), (2000, 2)).tolist():
        assert distance_m(Place(*stop), Place(*datum.to_wgs84(*datum.from_wgs84(*stop)))) < 1e-3


@pytest.mark.parametrize("datum", Datum)
def test_a_caller_reads_back_what_it_sent(datum):
    for sent in np.random.default_rng(0).uniform((18, 74), (53, 135), (200, 2)).round(6).tolist():
        assert [*datum.from_wgs84(*datum.to_wgs84(*sent))] == sent


@pytest.mark.parametrize("datum", Datum)
@given(lat=st.floats(-90, 90), lng=st.floats(-180, 180))
@example(lat=90, lng=105)
@example(lat=79.99, lng=-178.99)
@example(lat=60, lng=-180)
def test_no_datum_takes_a_place_off_the_globe(datum, lat, lng):
    for moved_lat, moved_lng in (datum.to_wgs84(lat, lng), datum.from_wgs84(lat, lng)):
        assert abs(moved_lat) <= 90
        assert abs(moved_lng) <= 180


@pytest.mark.parametrize(
    ("place", "reason", "words"),
    [
        ((math.nan, 116.4, None), "BAD_PLACE", "pickup: (nan, 116.4) is not a latitude"),
        ((39.9, math.inf, None), "BAD_PLACE", "pickup: (39.9, inf) is not a latitude"),
        ((39.9, 181, None), "BAD_PLACE", "pickup: (39.9, 181) is not a latitude"),
        ((116.4, 39.9, None), "BAD_PLACE", "swapped"),
        ((0, 0, None), "MISSING_PLACE", "pickup: is unset"),
        ((39.9, 116.4, -2), "BAD_PLACE", "pickup.heading_deg"),
        ((39.9, 116.4, math.nan), "BAD_PLACE", "pickup.heading_deg"),
    ],
)
def test_a_bad_place_is_named(place, reason, words):
    with pytest.raises(InvalidInput) as caught:
        checked_place(*place, Datum.GCJ02, "pickup")
    assert caught.value.reason == reason
    assert words in str(caught.value)


def test_a_distance_across_the_180th_meridian():
    # A degree of the equator is 111,319.5 m.
    assert distance_m(Place(0, 179.999), Place(0, -179.999)) == pytest.approx(222.64, abs=0.01)


def test_the_heading_that_ios_sends_for_unknown_is_no_heading():
    assert checked_place(39.9, 116.4, -1, Datum.WGS84, "place").heading_deg is None
