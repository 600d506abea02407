import shutil
from contextlib import closing

import pytest

from shunlu.errors import Exhausted, InvalidInput, Unavailable
from shunlu.store.records import Entry, Record
from shunlu.store.redis import RedisStore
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
    assert ids(store) == ["a"]
    assert [record.id for record in store.purge(101)] == ["a"]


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
        assert store.entries(0, 9) == [Entry(2, 1.5, b"events")]

    server.client.hset("shunlu:head", "format", 2)
    with pytest.raises(Unavailable, match="format 2, which needs a newer shunlu"):
        RedisStore(server.url)
