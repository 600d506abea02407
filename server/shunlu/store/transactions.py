"""Runs one optimistic transaction for each item of a batch, and commits them together."""

from collections.abc import Callable, Iterable, Sequence
from typing import Generic, TypeVar

from shunlu.errors import ShunluError, Unavailable
from shunlu.store.change_feed import contended, retries
from shunlu.store.records import Key, Record, Store, ids_by_kind

Item = TypeVar("Item")
Result = TypeVar("Result")


class Snapshot:
    """Caches records as they were first read, overlaid with the batch's uncommitted writes."""

    def __init__(self, store: Store, now_s: float) -> None:
        self._store = store
        self._now_s = now_s
        self.records: dict[Key, Record | None] = {}
        self.sequences: dict[Key, int] = {}
        """These are the sequences as the store had them, with 0 for no record."""

    def load(self, kind: str, ids: Iterable[str]) -> None:
        """Reads many records at once, which spares each transaction its own read."""
        if unread := [id for id in ids if (kind, id) not in self.records]:
            found = self._store.read(kind, unread, self._now_s)
            for id in unread:
                record = self.records[kind, id] = found.get(id)
                self.sequences[kind, id] = record.sequence if record else 0

    def load_keys(self, keys: Iterable[Key]) -> None:
        for kind, ids in ids_by_kind(keys).items():
            self.load(kind, ids)


class Transaction:
    """A transaction commits only if no record in its read set, `keys`, has changed meanwhile."""

    __slots__ = ("_snapshot", "keys", "writes")

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.keys: list[Key] = []
        self.writes: dict[Key, Record] = {}

    def get(self, kind: str, id: str) -> Record | None:
        """Returns the record unless it is forgotten, and adds it to the read set."""
        key = kind, id
        if key in self.writes:
            return self.writes[key]
        self.keys.append(key)
        return self.peek(kind, id)

    def peek(self, kind: str, id: str) -> Record | None:
        """Returns the record without adding it to the read set, so its change is no conflict."""
        if (kind, id) not in self._snapshot.records:
            self._snapshot.load(kind, [id])
        return self._snapshot.records[kind, id]

    def put(self, record: Record) -> None:
        self.writes[record.kind, record.id] = record


class Batch(Generic[Item, Result]):
    """Calls `decide` for each item, and again after a conflict. If it raises, that item fails."""

    def __init__(
        self,
        store: Store,
        decide: Callable[[Item, Transaction], Result],
        prefetch: Callable[[Sequence[Item], Snapshot], None] = lambda items, snapshot: None,
        entry_of: Callable[[Sequence[Result]], bytes | None] = lambda results: None,
    ) -> None:
        self._store = store
        self._decide = decide
        self._prefetch = prefetch
        self._entry_of = entry_of

    def run(
        self, items: Sequence[Item], now_s: float, *, may_use_reserve: bool = False
    ) -> list[Result | ShunluError]:
        """Returns each item's result or error. An error of the store itself is raised.

        Items that share a record are decided in their order.
        """
        outcomes: dict[int, Result | ShunluError] = {}
        pending = list(range(len(items)))
        for _ in retries():
            snapshot = Snapshot(self._store, now_s)
            self._prefetch([items[i] for i in pending], snapshot)
            decided = {i: self._attempt(items[i], snapshot) for i in pending}
            while decided and (changed := self._commit(decided, snapshot, now_s, may_use_reserve)):
                decided = _without_conflicts(decided, changed)
            outcomes |= {i: outcome for i, (_, outcome) in decided.items()}
            if not (pending := [i for i in pending if i not in decided]):
                break
        return [outcomes[i] if i in outcomes else contended() for i in range(len(items))]

    def _attempt(self, item: Item, snapshot: Snapshot) -> "_Decided[Result]":
        transaction = Transaction(snapshot)
        try:
            result = self._decide(item, transaction)
        except Unavailable:
            raise
        except ShunluError as error:
            transaction.writes.clear()
            # Without its frames, which would keep the whole batch alive.
            return transaction, error.with_traceback(None)
        snapshot.records.update(transaction.writes)
        return transaction, result

    def _commit(
        self,
        decided: "dict[int, _Decided[Result]]",
        snapshot: Snapshot,
        now_s: float,
        may_use_reserve: bool,
    ) -> set[Key]:
        sequences = snapshot.sequences
        read = {key: sequences[key] for each, _ in decided.values() for key in each.keys}
        records = [record for each, _ in decided.values() for record in each.writes.values()]
        results = [each for _, each in decided.values() if not isinstance(each, ShunluError)]
        entry = self._entry_of(results)
        return self._store.commit(read, records, now_s, entry, may_use_reserve=may_use_reserve)


_Decided = tuple[Transaction, Result | ShunluError]


def _without_conflicts(
    decided: dict[int, _Decided[Result]], changed: set[Key]
) -> dict[int, _Decided[Result]]:
    """Drops the transactions that read a changed record, and later ones that depend on those."""
    kept, conflicting = {}, set(changed)
    for i, (transaction, outcome) in decided.items():
        if conflicting.isdisjoint(transaction.keys):
            kept[i] = transaction, outcome
        else:
            conflicting.update(transaction.keys)
    return kept
