from contextlib import closing

import pytest

from shunlu.app import App, AppSettings
from shunlu.roads.shared_copy import SharedCopy
from tests.high_street import TOWN
from tests.matching.books import NOW_S, opened_book
from tests.store.valkey import running_valkey


@pytest.fixture
def book(tmp_path):
    with opened_book(tmp_path) as book:
        yield book


@pytest.fixture(scope="session")
def valkey(tmp_path_factory):
    with running_valkey(tmp_path_factory.mktemp("valkey")) as server:
        yield server


@pytest.fixture(params=["sqlite", "valkey"])
def two_books(request, tmp_path):
    """Opens two books on one store. Neither sees the other's writes until it writes."""
    settings = AppSettings(roads=TOWN.folder, state=tmp_path, workers=2)
    if request.param == "valkey":
        server = request.getfixturevalue("valkey")
        server.client.flushall()
        settings = AppSettings(roads=TOWN.folder, state=tmp_path, store=server.url)
    SharedCopy(tmp_path).renew(TOWN.folder)
    with closing(App(settings, NOW_S)) as one, closing(App(settings, NOW_S)) as other:
        yield one.book, other.book
