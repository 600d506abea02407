"""Keeps users' histories, and the sets of poor drivers and demanding riders.

Matching asks about a hundred users at a time, so the sets are precomputed.
"""

import math
import threading
from collections.abc import Iterable, Sequence, Set
from itertools import compress
from typing import NamedTuple

import msgspec

from shunlu.errors import ShunluError
from shunlu.features.profiles import user_key
from shunlu.limits import check_id
from shunlu.safety.conversation import Party
from shunlu.safety.risk.booking import History
from shunlu.safety.risk.model import RiskModel
from shunlu.safety.risk.rules import history_log_ratio
from shunlu.safety.settings import RiskSettings
from shunlu.safety.stored import check_not_ahead, version_at, write_valid
from shunlu.store.change_feed import Follower
from shunlu.store.collection import Collection
from shunlu.store.records import Receipt, Record, Store
from shunlu.units import DAY_S

APART_RISKS = ("cancellation", "complaint", "incident")

_SWEEP_EVERY_S = 3600


class UserHistory(msgspec.Struct, frozen=True, gc=False):
    user_id: str
    role: Party
    history: History
    time_s: float


_HISTORIES = Collection("safety.history.1", UserHistory)


class _RecordedHistory(NamedTuple):
    history: History
    expires_s: float


class UserRiskProfiles:
    """A recorded history overrides the one in the model. Any thread may read."""

    def __init__(self, settings: RiskSettings, store: Store, now_s: float) -> None:
        self._settings = settings
        self._store = store
        self._scoring = threading.Lock()
        self._recorded: dict[Party, dict[int, _RecordedHistory]] = {party: {} for party in Party}
        self._risky: dict[Party, set[int]] = {party: set() for party in Party}
        self._model: RiskModel | None = None
        self._swept_s = -math.inf
        self._unscored: list[tuple[Party, int, History]] = []
        self._follower = Follower(store, [_HISTORIES.kind], self._apply)
        self.catch_up(now_s)

    def history(self, party: Party, user_id: str, model: RiskModel | None) -> History | None:
        """Returns None without an id, and an empty history for an unknown user."""
        if not user_id:
            return None
        key = user_key(user_id)
        if kept := self._recorded[party].get(key):
            return kept.history
        return model.histories[party].get(key, History()) if model else History()

    def risky(self, party: Party) -> Set[int]:
        """Returns the `user_key` of each poor driver, or of each demanding rider."""
        return self._risky[party]

    def count(self, party: Party) -> int:
        return len(self._risky[party])

    def record(
        self, users: Sequence[UserHistory | ShunluError], now_s: float
    ) -> list[Receipt | ShunluError]:
        expires_s = now_s + self._settings.history_days * DAY_S

        def record_of(user: UserHistory) -> Record:
            check_id(user.user_id, "user_id")
            check_not_ahead(user.time_s, now_s)
            id = f"{user.role} {user.user_id}"
            return _HISTORIES.record(id, user, expires_s, version=version_at(user.time_s))

        results = write_valid(self._store, users, record_of, now_s)
        self.catch_up(now_s)
        return results

    def catch_up(self, now_s: float) -> None:
        """Applies the histories that any process has recorded."""
        self._follower.catch_up(now_s)
        if not self._unscored:
            return
        with self._scoring:
            # Histories leave the list only once scored, so that no other caller returns before
            # that.
            taken = self._unscored[:]
            for party in Party:
                new = {key: history for role, key, history in taken if role is party}
                risky = self._risky_among(party, new)
                self._risky[party] |= risky
                self._risky[party] -= new.keys() - risky
            del self._unscored[: len(taken)]

    def refresh(self, model: RiskModel | None, now_s: float) -> None:
        """Scores every user again after a promotion, and drops expired histories hourly."""
        if model is self._model and now_s < self._swept_s + _SWEEP_EVERY_S:
            return
        with self._scoring:
            self._model, self._swept_s = model, now_s
            for party, recorded in self._recorded.items():
                with self._follower.lock:
                    for key in [key for key, kept in recorded.items() if kept.expires_s < now_s]:
                        del recorded[key]
                    known = {key: kept.history for key, kept in recorded.items()}
                everyone = model.histories[party] | known if model else known
                self._risky[party] = self._risky_among(party, everyone)

    def _apply(self, record: Record, now_s: float) -> None:
        """A history is never removed. It only expires."""
        if record.payload and record.is_live(now_s):
            user = _HISTORIES.decode(record)
            key = user_key(user.user_id)
            self._recorded[user.role][key] = _RecordedHistory(user.history, record.expires_s)
            self._unscored.append((user.role, key, user.history))

    def _risky_among(self, party: Party, histories: dict[int, History]) -> set[int]:
        risky = risky_histories(party, histories.values(), self._model, self._settings)
        return {key for key, history in histories.items() if history in risky}


def risky_histories(
    party: Party, histories: Iterable[History], model: RiskModel | None, settings: RiskSettings
) -> set[History]:
    """Returns the histories that raise the odds of one of APART_RISKS by `apart_odds_ratio`."""
    # No one is marked for being new, nor for a single mishap.
    distinct = [each for each in set(histories) if sum(each[1:]) > 1]
    learned = model.log_ratios(party, distinct) if model and distinct else {}
    margin, risky = math.log(settings.apart_odds_ratio), set[History]()
    for risk in APART_RISKS:
        if risk in learned:
            ratios = learned[risk].tolist()
        else:
            usual = getattr(settings.usual, risk)
            ratios = [history_log_ratio(each, risk, usual) for each in distinct]
        risky.update(compress(distinct, (ratio >= margin for ratio in ratios)))
    return risky
