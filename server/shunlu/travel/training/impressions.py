"""Labels each impression with the steps of the funnel that followed it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.learning.funnel import SHOPPING, Funnel
from shunlu.travel.actions import INTERACTIONS, Action, ActionKind
from shunlu.travel.training.log import ActionLog
from shunlu.units import DAY_S

Steps = Mapping[str, frozenset[ActionKind]]
_Impression = tuple[str, str, float]  # A user, an item and a time.

STEPS: Steps = {
    "click": frozenset((ActionKind.CLICK,)),
    "micro": frozenset((ActionKind.REVIEW, ActionKind.QUESTION, ActionKind.CHAT)),
    "deciding": frozenset((ActionKind.CART, ActionKind.WISH)),
    "buy": frozenset((ActionKind.BUY, ActionKind.VISIT)),
}
WINDOW_S = 7 * DAY_S
# A step with fewer positives is too noisy to learn.
MIN_PER_STEP = 10


@dataclass(frozen=True)
class LabelledImpressions:
    funnel: Funnel
    rows: Mapping[_Impression, int]
    """This gives each impression's row of `labels`."""
    labels: NDArray[np.bool_]
    notes: list[str]


def targets_by_request(log: ActionLog) -> dict[tuple[str, float], list[int]]:
    """Gives the catalogue rows of the interactions that each user's request at a time led to.

    An interaction's request is at the impression that it is attributed to, or else at its own time.
    A later request would leak the target: a click is always on the page that was just shown.
    """
    targets = defaultdict(list)
    for user_id, action, shown_s in _attributed(log):
        if action.kind in INTERACTIONS:
            request_s = action.time_s if shown_s is None else shown_s
            targets[user_id, request_s].append(log.catalogue.rows[action.item_id])
    return targets


def labelled_impressions(log: ActionLog, steps: Steps, from_s: float) -> LabelledImpressions | None:
    """Labels the impressions from that time on. Returns None if too few actions follow them."""
    keys: list[_Impression] = []
    followed: dict[str, set[_Impression]] = {step: set() for step in steps}
    delays_s, uncredited = [], 0
    for user_id, action, shown_s in _attributed(log):
        if action.kind is ActionKind.VIEW:
            keys.append((user_id, action.item_id, action.time_s))
        elif taken := [step for step, kinds in steps.items() if action.kind in kinds]:
            if shown_s is None:
                uncredited += 1
                continue
            delays_s.append(action.time_s - shown_s)
            for step in taken:
                followed[step].add((user_id, action.item_id, shown_s))
    if not delays_s:
        return None

    # The last impressions' outcomes are censored, and would be false negatives.
    until_s = log.entries[-1][1].time_s - np.quantile(delays_s, 0.98)
    used = [key for key in keys if from_s <= key[2] <= until_s]
    happened = {step: np.array([key in followed[step] for key in used], np.bool_) for step in steps}
    if not (common := {step for step in steps if happened[step].sum() >= MIN_PER_STEP}):
        return None
    funnel = SHOPPING.keeping({"click", *common} if ActionKind.CLICK in log.kinds() else common)
    labels = funnel.label(happened)
    notes = labels.notes
    if uncredited:
        notes.append(f"{uncredited:,} actions follow no impression, so the funnel leaves them out.")
    return LabelledImpressions(
        funnel, {key: at for at, key in enumerate(used)}, labels.values, notes
    )


def _attributed(log: ActionLog) -> Iterator[tuple[str, Action, float | None]]:
    """Yields each action on a known item, with the time of its latest impression in the window."""
    latest_s: dict[tuple[str, str], float] = {}
    for user_id, action in log.entries:
        if action.item_id in log.catalogue.rows:
            if action.kind is ActionKind.VIEW:
                latest_s[user_id, action.item_id] = action.time_s
            shown_s = latest_s.get((user_id, action.item_id), -np.inf)
            yield user_id, action, shown_s if action.time_s - shown_s <= WINDOW_S else None
