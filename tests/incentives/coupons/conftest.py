from contextlib import ExitStack, closing

import pytest

from shunlu.store.redis import RedisStore
from shunlu.store.sqlite import SqliteStore
from tests.incentives.coupons.processes import Process
from tests.store.valkey import running_valkey


@pytest.fixture
def start(request, tmp_path):
    """Starts another process on the same store, which is SQLite unless a test names Redis."""
    with ExitStack() as stack:
        is_redis = getattr(request, "param", "") == "redis"
        url = is_redis and stack.enter_context(running_valkey(tmp_path)).url

        def another(*live, **kwargs):
            store = RedisStore(url) if url else SqliteStore(tmp_path, is_shared=True)
            return Process(stack.enter_context(closing(store)), *live, **kwargs)

        yield another
