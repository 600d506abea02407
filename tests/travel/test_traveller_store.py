"""Two processes' travellers over one store."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from shunlu.store.sqlite import SqliteStore
from shunlu.travel.popularity import NO_COUNTS
from shunlu.travel.traveller_store import TravellerStore
from tests.travel.fixtures import DAY, NOW, did


@pytest.fixture
def stores(tmp_path):
    with (
        closing(SqliteStore(tmp_path, is_shared=True)) as one,
        closing(SqliteStore(tmp_path, is_shared=True)) as other,
    ):
        yield one, other


@pytest.fixture
def both(stores):
    return [TravellerStore(store, DAY, NOW) for store in stores]


def test_each_sees_what_the_other_recorded_closed_and_deleted(both, stores):
    one, other = both
    one.record({"ann": [did("click", "inn")]}, NOW)
    other.set_available({"dive": False}, NOW)
    one.catch_up(NOW)
    assert other.read("ann", NOW).actions == [did("click", "inn")]
    assert (other.popularity.of("inn").usual, one.popularity.of("dive").available) == (1, False)

    assert one.delete("ann", NOW) == 1
    stores[0].purge(NOW + 1)
    other.catch_up(NOW + 1)
    assert (other.read("ann", NOW).actions, other.popularity.of("inn")) == ([], NO_COUNTS)


def test_writers_at_once_lose_nothing_and_count_a_retry_once(both):
    def send(number):
        for step in range(15):
            own, shared = did("click", f"{number}-{step}"), did("click", "inn")
            both[number].record({"ann": [own], f"user-{step}": [shared]}, NOW)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send, range(2)))
    for each in both:
        each.catch_up(NOW)
        assert (len(each.read("ann", NOW).actions), each.popularity.of("inn").usual) == (30, 15)


def test_a_long_batch_gets_past_a_rival_that_always_beats_long_transactions(
    both, stores, monkeypatch
):
    one, other = both
    write, rivals = stores[0].write_if_unchanged, []

    def slowly(changes, now_s):
        if len(changes) > 20:
            rivals.append(other.record({f"rival-{len(rivals)}": [did("click", "inn")]}, NOW))
        return write(changes, now_s)

    monkeypatch.setattr(stores[0], "write_if_unchanged", slowly)
    done = one.record({f"user-{n}": [did("click", "inn")] for n in range(100)}, NOW)
    assert rivals
    assert [each.kept for each in done.values()] == [[True]] * 100
    assert one.popularity.of("inn").usual == 100 + len(rivals)


def test_a_user_or_item_that_a_rival_always_changes_first_fails_alone(both, stores, monkeypatch):
    one, other = both
    write = stores[0].write_if_unchanged

    def overtaken(changes, now_s):
        other.record({"hot": [did("click", "spa")]}, NOW)
        other.set_available({"spa": True}, NOW)
        return write(changes, now_s)

    monkeypatch.setattr(stores[0], "write_if_unchanged", overtaken)
    done = one.record({id: [did("click", "inn")] for id in ("ann", "hot", "bob")}, NOW)
    assert (done["ann"].kept, done["hot"].reason, done["bob"].kept) == ([True], "CONTENDED", [True])
    failed = one.set_available(dict.fromkeys(("inn", "spa", "dive"), False), NOW)
    assert {id: error.reason for id, error in failed.items()} == {"spa": "CONTENDED"}
    assert [one.popularity.of(id).available for id in ("inn", "spa", "dive")] == [
        False,
        True,
        False,
    ]
