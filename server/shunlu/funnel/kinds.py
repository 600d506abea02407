"""The models that a shop's funnel allows."""

from collections.abc import Sequence

from shunlu.errors import InvalidInput
from shunlu.learning.funnel.steps import Funnel

CLICKS_ONLY = "clicks-only"
TITLES = {CLICKS_ONLY: CLICKS_ONLY, "esmm": "ESMM", "esm2": "ESM²", "hm3": "HM³"}


def kinds_of(funnel: Funnel) -> dict[str, Funnel]:
    """Each kind's own funnel, from the simplest. Without deciding actions, ESM² forks on micro."""
    first, *middle, last = funnel.steps
    shapes = [funnel.keeping({first, *middle[at:], last}) for at in range(len(middle), -1, -1)]
    return dict(zip(TITLES, [shapes[0], *shapes], strict=False))


def choose_kinds(funnel: Funnel, asked: Sequence[str]) -> list[str]:
    """Those asked for, or else all, from the simplest."""
    allowed, asked = list(kinds_of(funnel)), [kind.casefold() for kind in asked]
    for kind in asked:
        if kind not in allowed:
            why = "needs more of --micro and --deciding" if kind in TITLES else "is unknown"
            message = f"{kind} {why}. Choose from {', '.join(allowed)}."
            raise InvalidInput("BAD_SETTING", message, "--kind")
    return [kind for kind in allowed if kind in asked or not asked]
