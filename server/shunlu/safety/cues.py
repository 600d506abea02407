"""Finds keyword cues in Chinese or English text. Only the cues are kept, never the text."""

import re
from enum import IntFlag, auto

from shunlu.safety.word_lists import booking, distress, route
from shunlu.safety.word_lists.matching import normalised


class Cue(IntFlag):
    """Cues are stored as numbers, so a new one must go at the end."""

    PHONE = auto()  # A phone number, or another app to talk in.
    PAYMENT = auto()  # Outside the platform.
    CANCEL = auto()  # A request that the other cancel.
    OTHERS = auto()  # Fetching someone else.
    ROUTE_DOUBT = auto()
    ROUTE_REASON = auto()  # A jam, a closure, or the rider's own wish.
    DISTRESS = auto()
    CANNOT_COME = auto()


_WORD_LISTS = {
    Cue.PHONE: booking.OTHER_APP,
    Cue.PAYMENT: booking.PAYMENT,
    Cue.CANCEL: booking.CANCEL,
    Cue.OTHERS: booking.OTHERS,
    Cue.ROUTE_DOUBT: route.ROUTE_DOUBT,
    Cue.ROUTE_REASON: route.ROUTE_REASON,
    Cue.DISTRESS: distress.DISTRESS,
    Cue.CANNOT_COME: booking.CANNOT_COME,
}

# People spell numbers out, or space them, to get past filters.
_ENGLISH_DIGIT = re.compile(r"\b(zero|oh|one|two|three|four|five|six|seven|eight|nine)\b", re.ASCII)
_CHINESE_DIGITS = str.maketrans(dict.fromkeys("零〇一幺二两三四五六七八九壹贰叁肆伍陆柒捌玖", "0"))
# Dates, times and coordinates are not phone numbers.
_NO_PHONE = re.compile(
    r"(?<!\d)(20\d\d[-.]\d\d?[-.]\d\d?|\d\d?[-.]\d\d?[-.]20\d\d|\d\d?:\d\d|\d{1,3}\.\d{5,})(?!\d)"
)
_DIGIT_RUN = re.compile(r"\d(?:[ ().-]{0,2}\d)*")
_REFERENCE = re.compile(r"(order|booking|trip|ref\w*|订单|单号)\D{0,10}$")
# Shorter runs are prices and house numbers, and longer ones are the numbers of orders.
_PHONE_DIGITS = range(9, 14)
_LOOK_BACK = 24


def cues_in(text: str) -> Cue:
    plain = normalised(text)
    found = Cue.PHONE if _has_phone_number(plain) else Cue(0)
    for cue, word_list in _WORD_LISTS.items():
        if word_list.is_in(plain):
            found |= cue
    return found


def _has_phone_number(text: str) -> bool:
    text = _ENGLISH_DIGIT.sub("0", _NO_PHONE.sub("/", text)).translate(_CHINESE_DIGITS)
    return any(
        sum(map(str.isdigit, run[0])) in _PHONE_DIGITS
        and not _REFERENCE.search(text, max(0, run.start() - _LOOK_BACK), run.start())
        for run in _DIGIT_RUN.finditer(text)
    )
