"""Labels each impression with the steps of the funnel that followed it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shunlu.learning.funnel import SHOPPING, Funnel
from shunlu.travel.actions import INTERACTIONS, ActionKind
from shunlu.travel.training.log import ActionLog
from shunlu.units import DAY_S

Steps = Mapping[str, frozenset[ActionKind]]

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
    rows: Mapping[tuple[str, str, float], int]
    """This gives the row of `labels` for a user, an item and a time."""
    labels: NDArray[np.bool_]
    notes: list[str]


def targets_by_request(log: ActionLog) -> dict[tuple[str, float], list[int]]:
    """Gives the catalogue rows of the interactions that each user's request at a time led to.

    An interaction's request is at the impression that it is attributed to, or else at its own time.
    A later request would leak the target: a click is always on the page that was just shown.
    """
    shown_s: dict[tuple[str, str], float] = {}
    targets = defaultdict(list)
    for user_id, action in log.entries:
        pair, time_s = (user_id, action.item_id), action.time_s
        if action.kind is ActionKind.VIEW:
            shown_s[pair] = time_s
        elif action.kind in INTERACTIONS and action.item_id in log.catalogue.rows:
            if pair in shown_s and time_s - shown_s[pair] <= WINDOW_S:
                time_s = shown_s[pair]
            targets[user_id, time_s].append(log.catalogue.rows[action.item_id])
    return targets


def labelled_impressions(log: ActionLog, steps: Steps, from_s: float) -> LabelledImpressions | None:
    """Attributes each action to its item's latest impression. Returns None if too few follow."""
    keys: list[tuple[str, str, float]] = []
    latest: dict[tuple[str, str], int] = {}
    followed: dict[str, set[int]] = {step: set() for step in steps}
    delays_s, uncredited = [], 0
    for user_id, action in log.entries:
        pair = user_id, action.item_id
        if action.item_id not in log.catalogue.rows:
            continue
        if action.kind is ActionKind.VIEW:
            latest[pair] = len(keys)
            keys.append((*pair, action.time_s))
        elif taken := [step for step, kinds in steps.items() if action.kind in kinds]:
            if pair in latest and (delay_s := action.time_s - keys[latest[pair]][2]) <= WINDOW_S:
                delays_s.append(delay_s)
                for step in taken:
                    followed[step].add(latest[pair])
            else:
                uncredited += 1
    if not delays_s:
        return None

    # The last impressions' outcomes are censored, and would be false negatives.
    until_s = log.entries[-1][1].time_s - np.quantile(delays_s, 0.98)
    used = [number for number, key in enumerate(keys) if from_s <= key[2] <= until_s]
    happened = {step: np.isin(used, list(numbers)) for step, numbers in followed.items()}
    if not (common := {step for step in steps if happened[step].sum() >= MIN_PER_STEP}):
        return None
    funnel = SHOPPING.keeping({"click", *common} if ActionKind.CLICK in log.kinds() else common)
    labels = funnel.label(happened)
    notes = labels.notes
    if uncredited:
        notes.append(f"{uncredited:,} actions follow no impression, so the funnel leaves them out.")
    return LabelledImpressions(
        funnel, {keys[n]: at for at, n in enumerate(used)}, labels.values, notes
    )
