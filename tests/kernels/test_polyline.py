import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from shunlu_kernels.polyline import decode, encode

# The example in Google's description of the format.
EXAMPLE_POINTS = [[38.5, -120.2], [40.7, -120.95], [43.252, -126.453]]
EXAMPLE_TEXT = b"_p~iF~ps|U_ulLnnqC_mqNvxq`@"


def ascii_codes(text):
    return np.frombuffer(text, np.uint8)


def test_the_published_example():
    assert encode(np.array(EXAMPLE_POINTS), 5).tobytes() == EXAMPLE_TEXT
    assert decode(ascii_codes(EXAMPLE_TEXT), 5).tolist() == EXAMPLE_POINTS


def test_columns_stored_apart_encode_the_same():
    assert encode(np.asfortranarray(EXAMPLE_POINTS), 5).tobytes() == EXAMPLE_TEXT


def test_no_points_are_no_text():
    assert encode(np.empty((0, 2)), 5).tobytes() == b""
    assert decode(ascii_codes(b""), 5).shape == (0, 2)


def test_halves_round_away_from_zero():
    assert decode(encode(np.array([[2.5, -2.5]]), 0), 0).tolist() == [[3, -3]]


@given(st.lists(st.tuples(st.floats(-90, 90), st.floats(-180, 180))), st.integers(0, 7))
def test_a_round_trip_is_within_half_a_unit(points, precision):
    lat_lng = np.array(points).reshape(-1, 2)
    back = decode(encode(lat_lng, precision), precision)
    assert_allclose(back, lat_lng, rtol=0, atol=0.501 / 10**precision)


def test_the_longest_steps_fit():
    corners = [[-90.0, -180.0], [90.0, 180.0]] * 3
    assert decode(encode(np.array(corners), 7), 7).tolist() == corners


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"_p~iF>ps|U", "character"),
        (b"_p~iF\x7fps|U", "character"),
        ("顺路".encode(), "character"),
        (b"_p~iF~ps|U_u", "cut short"),  # Within a number.
        (b"_p~iF", "cut short"),  # A latitude alone.
        (b"~~~~~~~??", "too long"),
    ],
)
def test_malformed_text_is_refused(text, complaint):
    with pytest.raises(ValueError, match=complaint):
        decode(ascii_codes(text), 5)


@pytest.mark.parametrize("degrees", [np.nan, np.inf, -1e9])
def test_a_coordinate_that_is_not_degrees_is_refused(degrees):
    with pytest.raises(ValueError, match="degrees"):
        encode(np.array([[0.0, degrees]]), 5)


@pytest.mark.parametrize("precision", [-1, 8])
def test_a_precision_out_of_range_is_refused(precision):
    with pytest.raises(ValueError, match="precision"):
        encode(np.array(EXAMPLE_POINTS), precision)
    with pytest.raises(ValueError, match="precision"):
        decode(ascii_codes(EXAMPLE_TEXT), precision)
