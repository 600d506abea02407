import pytest

from tests.incentives.subsidy.four_hour_campaign import Process


@pytest.fixture
def start(tmp_path):
    """Starts another process on the same store."""
    started = []

    def another(*args, **kwargs):
        started.append(Process(tmp_path, *args, **kwargs))
        return started[-1]

    yield another
    for process in started:
        process.store.close()
