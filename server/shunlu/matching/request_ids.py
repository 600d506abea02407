"""Makes request ids. The first digit tells any process whether orders or trips were listed."""

import random

from shunlu.matching.items import Order, Trip

_DIGITS = {Order.KIND: "0", Trip.KIND: "1"}
# Seeded by the system. Asking it for each id would let another thread cut in.
_RANDOM = random.Random()


def new_request_id(kind: str) -> str:
    return f"{_DIGITS[kind]}{_RANDOM.getrandbits(124):031x}"


def listed_kind(request_id: str) -> str:
    return Trip.KIND if request_id.startswith(_DIGITS[Trip.KIND]) else Order.KIND
