"""Replays a log through the server's own state updates, for point-in-time features."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from shunlu.travel.actions import INTERACTIONS, Action
from shunlu.travel.popularity import CountsByItem, Popularity, apply_action
from shunlu.travel.training.impressions import targets_by_request
from shunlu.travel.training.log import ActionLog
from shunlu.travel.traveller import Traveller


class ReplayStep(NamedTuple):
    """One user's actions at one time. The traveller holds only actions from before that time."""

    user_id: str
    time_s: float
    traveller: Traveller
    actions: list[Action]
    interactions: list[int]
    """These are the catalogue rows of the items that the user interacts with at this time."""
    targets: list[int]
    """A list that is requested at this time should hold these rows. See `targets_by_request`."""


class Replay:
    def __init__(self, log: ActionLog) -> None:
        self.popularity = Popularity()
        self.travellers: dict[str, Traveller] = defaultdict(Traveller)
        self.log = log
        self._targets = targets_by_request(log)

    def requests_from(self, from_s: float) -> int:
        return sum(time_s >= from_s for _, time_s in self._targets)

    def steps(self) -> Iterator[ReplayStep]:
        rows = self.log.catalogue.rows
        for time_s, entries in groupby(self.log.entries, lambda entry: entry[1].time_s):
            by_user = defaultdict(list)
            for user_id, action in entries:
                by_user[user_id].append(action)
            for user_id, actions in by_user.items():
                item_ids = dict.fromkeys(a.item_id for a in actions if a.kind in INTERACTIONS)
                interactions = [rows[item_id] for item_id in item_ids if item_id in rows]
                targets = list(dict.fromkeys(self._targets.get((user_id, time_s), ())))
                traveller = self.travellers[user_id]
                yield ReplayStep(user_id, time_s, traveller, actions, interactions, targets)
            changes: CountsByItem = {}
            for user_id, actions in by_user.items():
                for action in actions:
                    apply_action(self.travellers[user_id], action, self.popularity.of, changes)
            self.popularity.put(changes)
