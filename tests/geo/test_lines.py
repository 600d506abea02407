import numpy as np
import pytest

from shunlu.errors import InvalidInput
from shunlu.geo import Datum, compress_line, decode_line, encode_line

# The example in Google's description of the format, which has five decimals.
TEXT, POINTS = "_p~iF~ps|U_ulLnnqC_mqNvxq`@", [(38.5, -120.2), (40.7, -120.95), (43.252, -126.453)]
KM = 1 / 111.3195  # In degrees along the equator.


def test_decoding_takes_a_precision_and_encoding_uses_six():
    tenths = np.array(POINTS) / 10
    assert decode_line(TEXT, 5, "route") == pytest.approx(np.array(POINTS))
    assert decode_line(TEXT, 6, "route") == pytest.approx(tenths)
    assert encode_line(tenths.tolist(), Datum.WGS84) == TEXT
    assert encode_line([], Datum.WGS84) == ""


def test_a_line_goes_out_in_the_callers_datum():
    text = encode_line([(39.911954, 116.377817)], Datum.GCJ02)
    assert decode_line(text, 6, "route")[0] == pytest.approx([39.913345, 116.384047], abs=2e-5)


@pytest.mark.parametrize("text", [TEXT[:-1], TEXT[:5], "38.5, -120.2", "路线"])
def test_a_broken_polyline_is_named(text):
    with pytest.raises(InvalidInput) as caught:
        decode_line(text, 5, "route")
    assert (caught.value.reason, caught.value.field) == ("BAD_POLYLINE", "route")


@pytest.mark.parametrize(
    ("trace_km", "kept_km"),
    [([0, 1, 2, 1], [0, 2, 1]), ([0, 0, 1, 1, 1, 2, 2], [0, 2]), ([1, 1, 1], [1, 1])],
)
def test_compression_keeps_a_turn_and_drops_repeats(trace_km, kept_km):
    line = compress_line([(0, km * KM) for km in trace_km], 10)
    assert line == tuple((0, km * KM) for km in kept_km)


def test_a_long_zigzag_keeps_every_corner():
    zigzag = [(n % 2 * 0.1 * KM, n * 0.1 * KM) for n in range(20_000)]
    assert compress_line(zigzag, 10) == tuple(zigzag)
