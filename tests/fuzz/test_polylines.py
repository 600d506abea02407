import re
from itertools import accumulate

import numpy as np

from shunlu.errors import InvalidInput, attempt
from shunlu.geo import Datum, decode_line
from shunlu.rpc.services.matching.parsing import Parser
from tests.fuzz.damage import damaged_bytes, fuzz
from tests.rpc.backend import place, polyline, trip


def slowly_decoded(text):
    """Decodes by the format's description, up to seven characters a number, or returns None."""
    number = "[_-~]{0,6}[?-^]"
    if not re.fullmatch(f"({number}{number})*", text):
        return None
    words = re.findall(number, text)
    folded = [sum((ord(c) - 63) % 32 * 32**i for i, c in enumerate(word)) for word in words]
    steps = [-(n + 1) // 2 if n % 2 else n // 2 for n in folded]
    lats, lngs = accumulate(steps[::2]), accumulate(steps[1::2])
    return [[lat / 1e5, lng / 1e5] for lat, lng in zip(lats, lngs, strict=True)]


def damaged_route(rng):
    start, end = ((place(name).lat, place(name).lng) for name in "ae")
    between = [(rng.uniform(-90, 90), rng.uniform(-180, 180)) for _ in range(rng.randrange(4))]
    text = polyline([start, *between * rng.randint(1, 2), end], 5)
    return damaged_bytes(rng, text.encode()).decode("latin-1")


def test_the_decoder_agrees_with_a_slow_one_on_damaged_text():
    def trial(rng):
        text = damaged_route(rng)
        decoded = attempt(decode_line, text, 5, "polyline")
        is_refused = isinstance(decoded, InvalidInput)
        assert (None if is_refused else decoded.tolist()) == slowly_decoded(text)
        return is_refused

    assert 0.2 < fuzz(1000, trial) < 0.9


def test_a_trips_route_is_refused_or_lies_on_the_globe():
    def trial(rng):
        sent = trip(route={"polyline": damaged_route(rng)})
        parsed = attempt(Parser(rng.choice(list(Datum)), 10).trip, sent)
        if isinstance(parsed, InvalidInput):
            assert parsed.reason == "BAD_POLYLINE"
            return True
        assert parsed.route is None or (np.abs(parsed.route.line) <= (90.1, 180.1)).all()
        return False

    assert 0.2 < fuzz(500, trial) < 0.99
