"""Tables of orders and trips in the high street, for the commands that take both."""

import csv
from pathlib import Path

from tests.cli.run import shunlu
from tests.high_street import TOWN

ORDERS = "order_id,pickup_lat,pickup_lng,dropoff_lat,dropoff_lng,pickup_time"
TRIPS = "trip_id,origin_lat,origin_lng,destination_lat,destination_lng,departure_time"


def row(id, start, end, *more, time="2013-03-01 08:00"):
    ends = (TOWN.at(name) for name in (start, end))
    return [id, *(degrees for place in ends for degrees in (place.lat, place.lng)), time, *more]


def read(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def run_on_tables(command, *flags, orders, trips, headers=(ORDERS, TRIPS)):
    """Writes the tables into the working directory."""
    for name, header, rows in zip(("orders", "trips"), headers, (orders, trips), strict=True):
        with Path(f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header.split(","), *rows])
    tables = "--orders", "orders.csv", "--trips", "trips.csv"
    return shunlu(command, "--roads", TOWN.folder, *tables, *flags)
