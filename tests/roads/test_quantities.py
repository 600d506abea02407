import pytest

from shunlu.roads.quantities import duration_s, length_m, speed_limit_kmh


@pytest.mark.parametrize(
    ("text", "kmh"),
    [
        *[("BE-VLG:rural", 70), ("BE-WAL:rural", 90), ("BE-VLG:motorway", 120)],
        *[("DE:zone30", 30), ("DE:zone:20", 20), ("DE:living_street", 7), ("RU:living_street", 20)],
        ("GB:zone20", 32.19),  # 20 × 1.609
        *[("sign", None), ("DE:", None)],
    ],
)
def test_zones(text, kmh):
    assert speed_limit_kmh(text) == pytest.approx(kmh, abs=0.01)


@pytest.mark.parametrize(
    ("text", "metres"),
    [
        *[("1.9", 1.9), ("1,9 m", 1.9), ("190 cm", 1.9), ("low", None)],
        # A foot is 0.3048 m, and an inch is 0.0254 m.
        *[("6'6\"", 1.9812), ("7'", 2.1336), ("6 ft 6 in", 1.9812), ("6.5 ft", 1.9812)],
    ],
)
def test_lengths(text, metres):
    assert length_m(text) == pytest.approx(metres)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        *[("90", 90), ("1:30", 90), ("01:30:30", 90.5), ("36:00", 2160), ("01:30;02:00", 90)],
        *[("PT1H30M", 90), ("PT45S", 0.75), ("P1DT2H", 1560)],
        *[("90 min", 90), ("1h30", 90), ("1.5 hours", 90), ("1 h 30 min", 90)],
        *[("", None), ("00:00", None), ("P", None), ("varies", None)],
    ],
)
def test_durations(text, minutes):
    assert duration_s(text) == (minutes and minutes * 60)
