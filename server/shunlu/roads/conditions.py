"""Reads conditional tags, such as `no @ (Mo-Fr 07:00-09:00); destination @ (Nov-Apr)`."""

import calendar
import operator
import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from shunlu.roads.dated_bans import parse_schedule
from shunlu.roads.quantities import length_m, weight_t

# The car of OSRM's profile: each size, and how a value of it is parsed.
CAR: dict[str, tuple[float, Callable[[str], float | None]]] = {
    "height": (2.0, length_m),
    "width": (1.9, length_m),
    "length": (4.8, length_m),
    "weight": (2.0, weight_t),
    "weightrating": (2.5, weight_t),
    "axleload": (1.0, weight_t),
}
OCCUPANTS = range(1, 9)
# Other vehicles, other users, and weather, which a map cannot foresee.
NOT_A_CAR = {
    *("hgv", "goods", "bus", "psv", "taxi", "coach", "tourist_bus", "motorcycle", "moped"),
    *("bicycle", "trailer", "caravan", "motorhome", "hazmat", "agricultural", "forestry"),
    *("emergency", "disabled", "delivery", "permit", "permit_holder", "private", "residents"),
    *("wet", "rain", "snow", "ice", "fog", "flood", "flooding", "flooded", "high_water"),
}
_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = f"({'|'.join(_MONTHS)})"
_DATED = re.compile(rf"{_MONTH}|easter|week|\d{{4}}|\[")
_HOURS = re.compile(r"\d:\d|sunrise|sunset|dawn|dusk")
_HOLIDAY = re.compile(r"\b[PS]H\b")


def _month_range(found: re.Match[str]) -> str:
    first_year, first, last_year, last = found.groups()
    days = calendar.monthrange(int(last_year), _MONTHS.index(last) + 1)[1]
    return f"{first_year} {first} 1-{last_year} {last} {days}"


# What mappers often write, and the opening_hours syntax for it.
_RESPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r'"[^"]*"', ""),
    ("[–−]", "-"),
    (rf"\b{_MONTH}(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)\b", r"\1"),
    (r"\b(\d{4})-(0[1-9]|1[0-2])-(\d\d)\b", lambda d: f"{d[1]} {_MONTHS[int(d[2]) - 1]} {d[3]}"),
    (rf"\b([12]\d{{3}}) {_MONTH} *- *([12]\d{{3}}) {_MONTH}(?! *\d\d?(?![\d:]))", _month_range),
    (rf"({_MONTH} \d\d?) \d\d?:\d\d *- *((?:\d{{4}} )?{_MONTH} \d\d?) \d\d?:\d\d", r"\1-\3"),
]


class Times(Enum):
    NEVER = auto()
    ALWAYS = auto()
    WEEKLY = auto()
    DATED = auto()
    UNREADABLE = auto()


class When(NamedTuple):
    """Tells when a condition holds for a car. A weekly one may hold on some dates as well."""

    times: Times
    schedule: str = ""


def clauses(text: str) -> list[tuple[str, str]]:
    """Splits a conditional tag into values and their conditions. Brackets need not be balanced."""
    found, start = [], 0
    for gap in re.finditer(r";(?=[^;@()]*@)|\Z", text):
        value, at, condition = text[start : gap.start()].partition("@")
        if at or (gap.start() == len(text) and value.strip()):
            found.append((value.strip().lower(), re.sub("[()]", " ", condition).strip(" ;")))
            start = gap.end()
    return found


def when_banned(condition: str) -> When:
    """Returns times that include all those at which the condition may hold."""
    terms = _terms_of_time(condition, any)
    if not terms:
        return When(Times.NEVER if terms is None else Times.ALWAYS)
    # All the terms must hold at once, so the dates of any one are enough.
    whens = [_ban_times(term) for term in terms]
    order = (Times.DATED, Times.UNREADABLE, Times.WEEKLY, Times.ALWAYS)
    return min(whens, key=lambda when: order.index(when.times))


def when_permitted(condition: str) -> When:
    """Returns when the condition holds. It is dated only if it surely holds for whole dates."""
    terms = _terms_of_time(condition, all)
    if not terms:
        return When(Times.NEVER if terms is None else Times.ALWAYS)
    whens = [_ban_times(term) for term in terms]
    if any(when.times == Times.UNREADABLE for when in whens):
        return When(Times.UNREADABLE)
    if whens == [When(Times.ALWAYS)]:
        return whens[0]
    is_partial = _HOURS.search(condition) or _HOLIDAY.search(condition)
    if len(whens) > 1 or is_partial or re.search(r"closed|unknown|, |\|", whens[0].schedule):
        return When(Times.WEEKLY)
    return whens[0]


def other_dates(schedules: Iterable[str]) -> str:
    """Returns the schedule of the dates that none of the permissions' schedules covers."""
    return "; ".join(["24/7", *(f"{rule} off" for each in schedules for rule in each.split("; "))])


def _terms_of_time(condition: str, of_loads: Callable[[Iterable[bool]], bool]) -> list[str] | None:
    """Returns the terms that the car does not settle, or None if one of the others is false."""
    unsettled = []
    for term in re.split(r"(?i)\s+and\s+", condition):
        holds = _holds_for_a_car(term.strip().lower(), of_loads)
        if holds is None:
            unsettled.append(term.strip())
        elif not holds:
            return None
    return unsettled


def _holds_for_a_car(term: str, of_loads: Callable[[Iterable[bool]], bool]) -> bool | None:
    if NOT_A_CAR.issuperset(re.split(r" *(?:[;,]| or ) *", term)):
        return False
    found = re.fullmatch(r"(?:max)?(\w+) *(<=|>=|<|>|=) *([^;]+)", term)
    if not found:
        return None
    name, compare, text = found[1], _COMPARISONS[found[2]], found[3]
    if name == "occupants" and text.isdecimal():
        # One route must suit the driver alone and the full car.
        return of_loads(compare(count, int(text)) for count in OCCUPANTS)
    if name in CAR and (bound := CAR[name][1](text)) is not None:
        return bool(compare(CAR[name][0], bound))
    return None


def _ban_times(term: str) -> When:
    if term.lower() in ("destination", "customers"):
        return When(Times.WEEKLY)
    for pattern, replacement in _RESPELLINGS:
        term = re.sub(pattern, replacement, term)
    try:
        parsed = parse_schedule(term.strip())
        if str(parsed.normalize()) == "24/7":
            return When(Times.ALWAYS)
        rules = str(parsed).split("; ")
        weekly = [rule for rule in rules if not _DATED.search(rule) and not _is_off(rule)]
        # The map has no calendar of holidays, so any day may be one.
        dated = [r if _is_off(r) else _HOLIDAY.sub("Mo-Su", r) for r in rules if r not in weekly]
        if all(map(_is_off, dated)):
            return When(Times.WEEKLY)
        schedule = str(parse_schedule("; ".join(dated)))
    except ValueError:
        return When(Times.UNREADABLE)
    return When(Times.WEEKLY if weekly else Times.DATED, schedule)


def _is_off(rule: str) -> bool:
    return rule.endswith("closed")
