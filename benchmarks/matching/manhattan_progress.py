"""Simulated cars that follow their plans in Manhattan, with 10 m of GPS noise on each axis.

Trips and orders are real taxi rides. Intervals are 95% confidence intervals over trips.
"""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.matching.porto_progress import of_trips
from benchmarks.workload import Workload, data_folder
from shunlu.matching.items import Order, Trip
from tests.matching.books import opened_book
from tests.matching.simulated_cars import Fleet, Record

TRIPS, ORDERS_A_TRIP = 500, 20
# The matcher was tuned on seeds 0 to 2.
SEED = 3


def drive(workload: Workload, count: int, every_s: float, *, has_headings: bool) -> list[Record]:
    trips, now_s = workload.trips(count), workload.now_s
    with tempfile.TemporaryDirectory() as state, opened_book(state, now_s, workload.folder) as book:
        book.upsert(Order.KIND, workload.orders(ORDERS_A_TRIP * count), now_s)
        book.upsert(Trip.KIND, trips, now_s)
        records: list[Record] = Fleet(book, every_s, has_headings=has_headings).drive(trips)
    return records


def main(data: Path) -> None:
    workload = Workload(data, seed=SEED)
    print(
        "| fixes | trips | fixes in all | bookings under way "
        "| trips with a limit reported broken (0) | most added to a plan, p99 | max | reasons |\n"
        + "|---" * 8
        + "|"
    )
    for every_s in (2, 5, 15, 30):
        for has_headings in (False, True):
            records = drive(workload, TRIPS, every_s, has_headings=has_headings)
            added_s = [each.most_added_s for each in records]
            figures = (
                f"every {every_s} s, {'headings' if has_headings else 'no headings'}",
                f"{len(records):,}",
                f"{sum(each.fixes for each in records):,}",
                f"{sum(each.bookings_under_way for each in records):,}",
                of_trips([bool(each.broken) for each in records]),
                f"{np.quantile(added_s, 0.99):.0f} s",
                f"{max(added_s):.0f} s",
                str(dict(Counter(reason for each in records for reason in each.broken)) or ""),
            )
            print(f"| {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main(data_folder(__doc__))
