from datetime import UTC, datetime, timedelta

import pytest

from tests.high_street import TOWN
from tests.rpc.backend import order, serving, trip, wait_until
from tests.small_disk import small_disk

MIB = 1 << 20


@pytest.mark.parametrize("workers", [1, 2])
def test_on_a_real_disk_that_fills_old_logs_go_and_writes_go_on(tmp_path, workers):
    with small_disk(tmp_path / "disk", 100) as disk:
        table = disk.folder / "logs/responses"
        table.mkdir(parents=True)
        hours = [datetime.now(UTC) - timedelta(hours=ago) for ago in (5, 4, 3)]
        files = [table / f"{hour:%Y-%m-%dT%H}.parquet" for hour in hours]
        for file in files:
            file.write_bytes(bytes(8 * MIB))
        flags = "--roads", TOWN.folder, "--state", disk.folder, "--workers", workers
        with serving(*flags, "--http-port", 0) as backend:
            disk.fill()
            # A tenth of the disk is 10 MiB, which takes two hours.
            wait_until(lambda: backend.metric("shunlu_evicted_log_bytes_total") >= 16 * MIB)
            assert [file.exists() for file in files] == [False, False, True]
            wait_until(lambda: backend.is_serving("shunlu.writes"))
            backend.stored(order())
            assert backend.match(trip()).feasible_count == 1
            wait_until(lambda: any(table.glob("*/*.parquet")))
