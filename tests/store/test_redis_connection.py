"""Failover from a primary to its replica."""

from contextlib import closing, suppress

import pytest

from shunlu.errors import Unavailable
from shunlu.store.redis import RedisStore
from tests.rpc.backend import wait_until
from tests.store.test_redis import ids, put, reason
from tests.store.valkey import Sentinel, running, running_valkey, swap


@pytest.fixture
def primary(tmp_path):
    with running_valkey(tmp_path / "primary", "--repl-diskless-sync-delay", "0") as server:
        yield server


@pytest.fixture
def replica(primary, tmp_path):
    flags = "--replicaof", "127.0.0.1", str(primary.port)
    with running_valkey(tmp_path / "replica", *flags) as server:
        wait_until(lambda: server.client.info()["master_link_status"] == "up")
        yield server


@pytest.fixture
def sentinel(primary, replica, tmp_path):
    quick = "sentinel down-after-milliseconds rides 1000", "sentinel failover-timeout rides 5000"
    with running(Sentinel(tmp_path / "sentinel", primary, *quick)) as server:
        replicas = server.client.sentinel_slaves
        wait_until(lambda: [each.get("master-link-status") for each in replicas("rides")] == ["ok"])
        yield server


def replicate(primary, replica):
    offset = primary.client.info()["master_repl_offset"]
    wait_until(lambda: replica.client.info()["slave_repl_offset"] >= offset)


def passes_check(store):
    with suppress(Unavailable):
        store.check()
        return True
    return False


def test_a_demoted_primary_is_lost_until_it_is_the_primary_again(primary, replica):
    with closing(RedisStore(primary.url)) as writer, closing(RedisStore(primary.url)) as reader:
        put(writer, "a")
        swap(primary, replica)
        assert (reason(put, writer, "b"), reason(writer.check)) == ("STORE_LOST", "STORE_LOST")
        # It may lag behind the new primary, so what it gives is not fresh.
        assert reason(reader.revision().__enter__) == "STORE_LOST"
        with pytest.raises(Unavailable, match="read-only replica"):
            RedisStore(primary.url)
        # With no connection left, a name that has moved to the new primary is looked up again.
        wait_until(lambda: len(primary.client.client_list("normal")) == 1)

        swap(replica, primary)
        writer.check()
        put(writer, "c")
        assert ids(writer) == ["a", "c"]


@pytest.mark.parametrize("is_planned", [True, False], ids=["planned", "killed"])
def test_the_store_follows_sentinel_to_the_new_primary(
    primary, replica, sentinel, tmp_path, is_planned
):
    def is_moved():
        return sentinel.client.sentinel_master("rides")["port"] == replica.port

    with running(Sentinel(tmp_path / "down", primary)) as down:
        url = f"redis+sentinel://127.0.0.1:{down.port},127.0.0.1:{sentinel.port}/rides/2"
    with closing(RedisStore(url)) as store:
        put(store, "a")
        replicate(primary, replica)
        if is_planned:
            sentinel.client.sentinel_failover("rides")
        else:
            primary.kill()
        wait_until(lambda: is_moved() and passes_check(store))
        put(store, "b")
        assert ids(store) == ["a", "b"]
        with closing(RedisStore(replica.url.replace("/0", "/2"))) as direct:
            assert ids(direct) == ["a", "b"]

        sentinel.kill()
        store.check()
        assert put(store, "c")[0].applied


def test_writes_that_a_failover_lost_are_noticed_though_the_feed_has_passed_them(primary, replica):
    with closing(RedisStore(primary.url)) as early:
        replicate(primary, replica)
        replica.client.replicaof("NO", "ONE")
        put(early, "lost")
        early.check()
        with closing(RedisStore(replica.url)) as moved:
            for id in "abc":
                put(moved, id)
        # The address now leads to the history that lacks the write.
        replica.client.config_set("repl-diskless-sync-delay", 0)
        primary.client.replicaof("127.0.0.1", replica.port)
        wait_until(lambda: primary.client.info()["master_link_status"] == "up")
        primary.client.replicaof("NO", "ONE")
        with closing(RedisStore(primary.url)) as bystander:
            assert (reason(early.check), reason(bystander.check)) == ("STORE_REPLACED",) * 2


def test_sentinels_have_a_password_of_their_own(primary, tmp_path):
    with running(Sentinel(tmp_path / "sentinel", primary, "requirepass right")) as sentinel:
        at = f"127.0.0.1:{sentinel.port}"
        RedisStore(f"valkey+sentinel://{at}/rides?sentinel_password=right").close()
        for rest in ("rides?sentinel_password=s3cret", "other?sentinel_password=right"):
            with pytest.raises(Unavailable, match="no Sentinel names its primary") as raised:
                RedisStore(f"valkey+sentinel://:s3cret@{at}/{rest}")
            assert "s3cret" not in str(raised.value)
