import pytest

from shunlu.rpc.services.failure_series import FALLBACKS, REJECTIONS
from tests.high_street import TOWN
from tests.rpc.backend import serving


@pytest.fixture
def backend(tmp_path):
    """Starts a new server, since other tests make the shared one fail."""
    with serving("--roads", TOWN.folder, "--state", tmp_path, "--http-port", 0) as backend:
        yield backend


def test_failure_counters_exist_before_the_first_failure(backend):
    page = backend.metrics_page()
    for series in (
        'calls_total{code="INTERNAL",method="Book"}',
        'rejections_total{method="UpsertOrders",reason="DISK_FULL"}',
        'rejections_total{method="UpsertTrips",reason="BOOK_FULL"}',
        'rejections_total{method="GetTrips",reason="OVERLOADED"}',
        'fallbacks_total{method="MatchTrips",reason="RULE_RANKED"}',
    ):
        assert f"shunlu_{series} 0.0" in page
    assert all(f'method="{name}",reason="INTERNAL"' in page for name in FALLBACKS | REJECTIONS)
    status = backend.status()
    assert all([*status.calls.values(), *status.rejections.values()])
