"""Parses the quantities in OpenStreetMap's tags. Each parser returns None for unreadable text."""

import re

from shunlu.units import DAY_S, HOUR_S

_NUMBER = r"(\d+(?:[.,]\d+)?)"
_MPH = 1.609344
_FOOT_M, _INCH_M = 0.3048, 0.0254

UNIT_KMH = {"": 1.0, "km/h": 1.0, "kmh": 1.0, "kph": 1.0, "mph": _MPH, "knots": 1.852}
UNIT_M = {"": 1.0, "m": 1.0, "cm": 0.01, "ft": _FOOT_M, "feet": _FOOT_M}
UNIT_T = {"": 1.0, "t": 1.0, "kg": 0.001, "st": 0.907, "lt": 1.016, "lbs": 0.000454}

# For values such as DE:urban. A region's own entry wins, then its country's.
ZONE_KMH = {
    **{"urban": 50, "rural": 90, "trunk": 110, "motorway": 130, "none": 140, "walk": 7},
    **{"living_street": 20, "bicycle_road": 30, "cyclestreet": 30, "school": 30},
    **{"nsl_single": 60 * _MPH, "nsl_dual": 70 * _MPH, "nsl_restricted": 30 * _MPH},
    **dict.fromkeys(["at:living_street", "de:living_street"], 7),
    **dict.fromkeys(["be-bru:urban"], 30),
    **dict.fromkeys(["ar:urban", "ph:urban"], 40),
    **dict.fromkeys(["by:urban", "ru:urban", "za:urban"], 60),
    **dict.fromkeys(["be-bru:rural", "be-vlg:rural"], 70),
    **dict.fromkeys(["ca-on:rural", "ch:rural", "dk:rural", "fr:rural"], 80),
    **dict.fromkeys(["nl:rural", "no:rural", "ph:rural"], 80),
    **dict.fromkeys(["es:trunk"], 90),
    **dict.fromkeys(["at:rural", "de:rural", "za:rural", "ph:motorway"], 100),
    **dict.fromkeys(["at:trunk", "ch:trunk", "nl:trunk", "ro:trunk"], 100),
    **dict.fromkeys(["ar:rural", "by:motorway", "no:motorway", "ru:motorway"], 110),
    **dict.fromkeys(["gb:motorway", "uk:motorway"], 70 * _MPH),
    **dict.fromkeys(["be:motorway", "ch:motorway", "pl:expressway"], 120),
    **dict.fromkeys(["bg:motorway", "pl:motorway"], 140),
}
_SIGNED_IN_MPH = {"gb", "uk", "us"}

_DURATIONS = [
    re.compile(pattern.replace("#", r"\d+(?:[.,]\d+)?"))
    for pattern in (
        r"(?P<minutes>#)",
        r"(?P<hours>\d+):(?P<minutes>\d\d?)(?::(?P<seconds>\d\d?))? *h?",
        r"p(?:(?P<days>#)d)?(?:t(?:(?P<hours>#)h)?(?:(?P<minutes>#)m)?(?:(?P<seconds>#)s)?)?",
        r"(?:(?P<hours>#) *h(?:ours?|rs?)?)? *(?:(?P<minutes>#) *(?:m|mins?\.?|minutes?)?)?",
    )
]
_UNIT_S = {"days": DAY_S, "hours": HOUR_S, "minutes": 60, "seconds": 1}


def speed_limit_kmh(text: str) -> float | None:
    text = text.split(";")[0].strip().lower()
    region, _, zone = text.rpartition(":")
    country = re.split("[-:]", region)[0]
    if region and (signed := re.fullmatch(r"(?:zone)?(\d+)", zone)):
        # DE:zone30, DE:zone:30 and DE:30.
        text = signed[1] + ("mph" if country in _SIGNED_IN_MPH else "")
    if (limit_kmh := _measured(text, UNIT_KMH)) is not None:
        return limit_kmh if 1 <= limit_kmh <= 200 else None
    return ZONE_KMH.get(text) or ZONE_KMH.get(f"{country}:{zone}") or ZONE_KMH.get(zone)


def length_m(text: str) -> float | None:
    if imperial := re.fullmatch(rf"(\d+) *(?:'|ft) *{_NUMBER}? *(?:\"|''|in)?", text.strip()):
        return _number(imperial[1]) * _FOOT_M + _number(imperial[2] or "0") * _INCH_M
    return _measured(text, UNIT_M)


def weight_t(text: str) -> float | None:
    # In "10,000 lbs" and "3.500 kg" the mark groups thousands.
    return _measured(re.sub(r"[.,](?=\d{3} *(?:kg|lbs))", "", text.lower()), UNIT_T)


def duration_s(text: str) -> float | None:
    for pattern in _DURATIONS:
        if found := pattern.fullmatch(text.split(";")[0].strip().lower()):
            parts = found.groupdict("0").items()
            return sum(_number(count) * _UNIT_S[unit] for unit, count in parts) or None
    return None


def _measured(text: str, units: dict[str, float]) -> float | None:
    found = re.fullmatch(rf"{_NUMBER} *(\S*)", text.split(";")[0].strip().lower())
    return _number(found[1]) * units[found[2]] if found and found[2] in units else None


def _number(text: str) -> float:
    return float(text.replace(",", "."))
