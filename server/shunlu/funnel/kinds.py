"""The kinds of model that a funnel's steps allow."""

from collections.abc import Sequence

from shunlu.errors import InvalidInput
from shunlu.learning.funnel.steps import Funnel

CLICKS_ONLY = "clicks-only"
TITLES = {CLICKS_ONLY: CLICKS_ONLY, "esmm": "ESMM", "esm2": "ESM²", "hm3": "HM³"}


def kinds_of(funnel: Funnel) -> dict[str, Funnel]:
    """Returns each kind's funnel, simplest first. With no deciding step, ESM² forks on micro."""
    first, *middle, last = funnel.steps
    shapes = [funnel.keeping({first, *middle[at:], last}) for at in range(len(middle), -1, -1)]
    return dict(zip(TITLES, [shapes[0], *shapes], strict=False))


def choose_kinds(funnel: Funnel, asked: Sequence[str]) -> list[str]:
    """Returns the kinds asked for, or else all that are allowed, simplest first."""
    allowed, asked = list(kinds_of(funnel)), [kind.casefold() for kind in asked]
    for kind in asked:
        if kind not in allowed:
            why = "needs more of --micro and --deciding" if kind in TITLES else "is unknown"
            message = f"{kind} {why}. Choose from {', '.join(allowed)}."
            raise InvalidInput("BAD_SETTING", message, "--kind")
    return [kind for kind in allowed if kind in asked or not asked]
