"""A log, played through the server's own fold."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from shunlu.travel.actions import MEETINGS, Action
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.popularity import Changes, Popularity, fold
from shunlu.travel.training.log import Log
from shunlu.travel.traveller import Traveller


class Moment(NamedTuple):
    """What one user does at one time. The traveller has yet to hear of any action at that time."""

    user_id: str
    time_s: float
    traveller: Traveller
    actions: list[Action]

    def met_rows(self, catalogue: Catalogue) -> list[int]:
        found = (catalogue.rows.get(a.item_id) for a in self.actions if a.kind in MEETINGS)
        return list(dict.fromkeys(row for row in found if row is not None))


class Replay:
    def __init__(self, log: Log) -> None:
        self.popularity = Popularity()
        self.travellers: dict[str, Traveller] = defaultdict(Traveller)
        self.log = log

    def moments(self) -> Iterator[Moment]:
        for time_s, entries in groupby(self.log.entries, lambda entry: entry[1].time_s):
            by_user = defaultdict(list)
            for user_id, action in entries:
                by_user[user_id].append(action)
            for user_id, actions in by_user.items():
                yield Moment(user_id, time_s, self.travellers[user_id], actions)
            changes: Changes = {}
            for user_id, actions in by_user.items():
                for action in actions:
                    fold(self.travellers[user_id], action, self.popularity.of, changes)
            self.popularity.put(changes)
