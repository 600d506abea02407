import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from shunlu.errors import Exhausted, InvalidInput, Unavailable
from shunlu.store.records import JournalEntry, Receipt, Record, Removal, write_each
from shunlu.store.redis import RedisStore
from tests.rpc.backend import wait_until
from tests.store.valkey import running_valkey


@pytest.fixture
def server(tmp_path):
    with running_valkey(tmp_path / "data") as server:
        yield server


@pytest.fixture
def store(server):
    with closing(RedisStore(server.url)) as store:
        yield store


def put(store, id):
    return store.write([Record("order", id, 1, b"sent", 100, 100)], 0)


def ids(store):
    return [record.id for record in store.page("order", "", 9, 0)]


def reason(step, *args):
    with pytest.raises(Unavailable) as raised:
        step(*args)
    return raised.value.reason


@pytest.mark.parametrize(
    ("key", "unsafe", "safe"),
    [
        ("appendonly", "no", "yes"),
        ("appendfsync", "everysec", "always"),
        ("no-appendfsync-on-rewrite", "yes", "no"),
        ("maxmemory-policy", "allkeys-lru", "noeviction"),
    ],
)
def test_settings_that_drop_writes_are_refused_at_the_start_and_later(
    server, store, key, unsafe, safe
):
    server.client.config_set(key, unsafe)
    with pytest.raises(Unavailable, match=f"Set `{key} {safe}`"):
        RedisStore(server.url)
    assert (reason(store.check), reason(put, store, "a")) == ("UNSAFE_STORE", "UNSAFE_STORE")
    server.client.config_set(key, safe)
    store.check()
    assert put(store, "a")[0].applied


def test_a_killed_store_has_kept_its_writes_and_resumes_after_a_check(server, store):
    put(store, "a")
    server.kill()
    assert (reason(put, store, "b"), reason(store.check)) == ("STORE_LOST", "STORE_LOST")
    server.start()
    store.check()
    put(store, "c")
    assert ids(store) == ["a", "c"]


def test_an_emptied_store_is_not_taken_for_the_same_one(server, store):
    server.client.flushall()
    with closing(RedisStore(server.url)) as fresh:
        assert (reason(put, store, "a"), reason(store.check)) == ("STORE_REPLACED",) * 2
        assert ids(fresh) == []


def test_a_restored_backup_is_noticed_even_after_new_writes(server, store, tmp_path):
    shutil.copytree(tmp_path / "data", tmp_path / "backup")
    with closing(RedisStore(server.url)) as late:
        put(store, "lost")
        store.check()
        late.check()
        server.kill()
        shutil.rmtree(tmp_path / "data")
        (tmp_path / "backup").rename(tmp_path / "data")
        server.start()
        assert reason(store.check) == "STORE_REPLACED"
        with closing(RedisStore(server.url)) as reloaded:
            put(reloaded, "new")
        assert reason(late.check) == "STORE_REPLACED"


def test_a_full_store_refuses_writes_and_answers_reads(server, store):
    put(store, "a")
    server.client.config_set("maxmemory", 1)
    with pytest.raises(Exhausted, match="maxmemory; nothing was written"):
        put(store, "b")
    with pytest.raises(Exhausted, match="maxmemory"):
        store.write([], 0, lambda _: b"events")
    with closing(RedisStore(server.url)) as restarted:
        assert ids(restarted) == [record.id for record in restarted.changes(0, 9)] == ["a"]
    assert [record.id for record in store.purge(101)] == ["a"]


def test_a_full_store_takes_removals_and_what_may_use_the_reserve(server, store):
    put(store, "a")
    server.client.config_set("maxmemory", 1)
    assert store.write([Removal("order", "a")], 0) == [Receipt(True, 1)]
    assert put(store, "a") == [Receipt(False, 1)]
    reopened = Record("order", "b", 1, b"sent", 100, 100)
    assert store.commit({}, [reopened], 0, b"cancelled", may_use_reserve=True) == set()
    assert (ids(store), store.entries(0, 9)) == (["b"], [JournalEntry(1, 0, b"cancelled")])
    store.trim(1, 1)
    assert store.entries(0, 9) == []


def test_a_check_says_that_the_store_is_full_and_still_lets_a_lost_one_resume(server, store):
    put(store, "a")
    server.kill()
    assert reason(store.check) == "STORE_LOST"
    server.start()
    server.client.config_set("maxmemory", 1)
    with pytest.raises(Exhausted) as raised:
        store.check()
    assert (raised.value.reason, ids(store)) == ("DISK_FULL", ["a"])
    server.client.config_set("maxmemory", 0)
    store.check()


@pytest.mark.parametrize(
    "flags",
    [
        ("--rename-command", "CONFIG", ""),
        ("--user", "default", "on", "nopass", "~shunlu:*", "+@all", "-@dangerous"),
    ],
    ids=["renamed", "forbidden"],
)
def test_a_store_that_hides_its_settings_must_be_vouched_for(tmp_path, flags, caplog):
    with running_valkey(tmp_path, *flags) as server:
        with pytest.raises(Unavailable, match="`trust_store`") as raised:
            RedisStore(server.url)
        assert raised.value.reason == "UNSAFE_STORE"
        with closing(RedisStore(server.url, is_trusted=True)) as store:
            use_every_command(store)
    assert caplog.text.count("BGREWRITEAOF") == ("--user" in flags)


def test_the_documented_acl_is_enough(server, caplog):
    page = (Path(__file__).parents[2] / "docs/scaling.md").read_text()
    (command,) = re.findall(r"^ACL SETUSER .*", page, re.MULTILINE)
    server.client.execute_command(*command.split())
    with closing(RedisStore(server.url.replace("//", "//shunlu:PASSWORD@"))) as store:
        use_every_command(store)
    assert (server.client.acl_log(), caplog.text) == ([], "")


def use_every_command(store):
    store.write([Record("order", id, 1, b"sent", 100, 100) for id in "ab"], 0, lambda _: b"events")
    store.write([Removal("order", "b")], 0)
    store.scrub()
    store.check()
    store.check()
    assert (ids(store), len(store.changes(0, 9)), len(store.entries(0, 9))) == (["a"], 2, 1)
    store.trim(1, 1)
    assert (len(store.purge(101)), store.entries(0, 9)) == (1, [])


def test_a_record_that_is_rewritten_all_the_time_holds_up_no_other(server, store, monkeypatch):
    def read_and_lose_the_race(kind, ids, now_s):
        found = read(kind, ids, now_s)
        if "hot" in ids and next(races, False):
            put(other, "hot")
        return found

    read = store.read
    monkeypatch.setattr(store, "read", read_and_lose_the_race)
    names = ["hot", *map(str, range(9999))]
    with closing(RedisStore(server.url)) as other:
        races = iter([True] * 1000)
        with pytest.raises(Exhausted, match="'hot'") as raised:
            store.write([Record("order", id, 2, b"new", 100, 100) for id in names], 0)
        assert raised.value.reason == "CONTENDED"
        versions = {id: each.version for id, each in other.read("order", names, 0).items()}
        assert versions == dict.fromkeys(names, 2) | {"hot": 1}

        hot, cold = write_each(
            store, [Record("order", id, 2, b"", 100, 100) for id in names[:2]], 0
        )
        assert (hot.reason, cold) == ("CONTENDED", Receipt(True, 2))

        races = iter([True] * 3)
        receipts = store.write([Record("order", id, 3, b"new", 100, 100) for id in names[:9]], 0)
        assert receipts == [Receipt(True, 3)] * 9


def test_a_commit_may_be_far_larger_than_the_stack_of_lua(store):
    sent = [Record("ab"[i % 2], f"{i:05}", 1, b"sent", 100, 100) for i in range(20_000)]
    keys = [(each.kind, each.id) for each in sent]
    assert store.commit(dict.fromkeys(keys, 0), sent, 0) == set()
    assert [(each.kind, each.id) for each in store.changes(0, 20_000)] == keys
    assert len(store.page("a", "", 20_000, 0)) == 10_000
    read = {key: sequence for sequence, key in enumerate(keys, 1)} | {keys[-1]: 1, keys[4321]: 0}
    assert store.commit(read, [], 0) == {keys[-1], keys[4321]}


@pytest.mark.parametrize("stored", [b"", b"junk", b"0000000000000002\x97\xa5or", None])
def test_a_damaged_record_is_named(server, store, stored):
    for id in "abc":
        put(store, id)
    if stored is None:
        server.client.hdel("shunlu:records:order", "b")
    else:
        server.client.hset("shunlu:records:order", "b", stored)
    steps = [lambda: ids(store), lambda: store.changes(0, 9), lambda: put(store, "b")]
    for step in steps[: 2 if stored is None else 3]:
        with pytest.raises(Unavailable, match=f"{server.port} is damaged: the order 'b' cannot"):
            step()
    assert [record.id for record in store.purge(101)] == ["a", "c"]


def test_a_damaged_journal_or_head_is_named(server, store):
    server.client.xadd("shunlu:journal", {"payload": b"events"}, "1-0")
    with pytest.raises(Unavailable, match="is damaged: entry 1 of the journal"):
        store.entries(0, 9)
    for field in ("feed", "format"):
        server.client.hset("shunlu:head", field, "junk")
        with pytest.raises(Unavailable, match="is damaged: shunlu:head"):
            RedisStore(server.url)
        server.client.hdel("shunlu:head", field)


def test_scrubbed_text_leaves_the_files_with_one_rewrite_in_ten_minutes(server, store, tmp_path):
    def is_on_disk():
        files = [file for file in (tmp_path / "data").rglob("*") if file.is_file()]
        return any(b"my secret" in file.read_bytes() for file in files)

    def rewrites():
        wait_until(lambda: not server.client.info()["aof_rewrite_in_progress"])
        return server.client.info()["aof_rewrites"]

    def write_and_delete(deleter):
        deleter.write([Record("user", "u", 0, b"my secret", 100, 0)], 0)
        deleter.write([Record("user", "u", 0, None, 0, 0)], 0)
        assert is_on_disk()
        deleter.scrub()

    write_and_delete(store)
    store.check()
    assert rewrites() == 1
    # The server unlinks the old file in the background.
    wait_until(lambda: not is_on_disk())

    with closing(RedisStore(server.url)) as stopped_since:
        write_and_delete(stopped_since)
    store.check()
    assert (rewrites(), is_on_disk()) == (1, True)
    for expected in (2, 2):
        server.client.hincrby("shunlu:scrub", "started_s", -600)
        store.check()
        assert rewrites() == expected
    wait_until(lambda: not is_on_disk())


def test_no_error_quotes_the_password(tmp_path):
    with running_valkey(tmp_path, "--requirepass", "right") as server:
        with pytest.raises(Unavailable, match="cannot be reached") as raised:
            RedisStore(server.url.replace("//", "//:s3cret@"))
        RedisStore(server.url.replace("//", "//:right@")).close()
    with pytest.raises(InvalidInput, match="must be like redis://") as misspelt:
        RedisStore("rebis://:s3cret@localhost")
    assert "s3cret" not in f"{raised.value}{misspelt.value}"


def test_a_store_of_format_1_opens_whole_and_a_newer_one_is_refused(server):
    # MessagePack: an array of "order", "a", 3, the bytes "hi", 100.0, 100.0 and true.
    hundred = b"\xcb\x40\x59" + bytes(6)
    packed = b"\x97\xa5order\xa1a\x03\xc4\x02hi" + 2 * hundred + b"\xc3"
    head = {"format": 1, "epoch": "e", "feed": 7, "journal": 2, "kind:order": 7}
    server.client.hset("shunlu:head", mapping=head)
    server.client.hset("shunlu:records:order", "a", b"0000000000000007" + packed)
    server.client.zadd("shunlu:feed:order", {"a": 7})
    server.client.zadd("shunlu:ids:order", {"a": 0})
    server.client.zadd("shunlu:forget", {"order a": 100})
    server.client.xadd("shunlu:journal", {"arrived_s": "1.5", "payload": b"events"}, "2-0")
    with closing(RedisStore(server.url)) as store:
        whole = [Record("order", "a", 3, b"hi", 100, 100, True, 7)]
        assert store.changes(6, 9) == store.page("order", "", 9, 0) == store.purge(101) == whole
        assert store.entries(0, 9) == [JournalEntry(2, 1.5, b"events")]

    server.client.hset("shunlu:head", "format", 2)
    with pytest.raises(Unavailable, match="format 2, which needs a newer shunlu"):
        RedisStore(server.url)
