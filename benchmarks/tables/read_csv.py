"""How long reading a CSV of 1,000,000 orders takes."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from shunlu.matching.item_tables import ORDER_COLUMNS
from shunlu.tables import read_table, write_table


def write_orders(path: Path, count: int) -> None:
    """A month of local times in New York, with a clock change in it."""
    random = np.random.default_rng(0)
    times = np.datetime64("2026-03-01T00:00:00") + random.integers(0, 30 * 86_400, count)
    columns = {"order_id": np.char.add("o", np.arange(count).astype(str))}
    for place in ("pickup", "dropoff"):
        columns[f"{place}_lat"] = random.uniform(40.6, 40.9, count).round(6)
        columns[f"{place}_lng"] = random.uniform(-74.1, -73.8, count).round(6)
    columns["pickup_time"] = np.char.replace(times.astype(str), "T", " ")
    columns["seats"] = random.integers(1, 4, count)
    columns["price_minor"] = random.integers(500, 9000, count)
    write_table(path, columns)


def main(count: int = 1_000_000) -> None:
    with TemporaryDirectory() as folder:
        path, took_s = Path(folder, "orders.csv"), []
        write_orders(path, count)
        for _ in range(3):
            start_s = time.perf_counter()
            table = read_table(path, ORDER_COLUMNS, timezone="America/New_York")
            took_s.append(time.perf_counter() - start_s)
    print(f"{len(table):,} orders, {len(table.problems):,} set aside: {min(took_s):.2f} s at best")


if __name__ == "__main__":
    main()
