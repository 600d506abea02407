"""Makes small logs by hand, through `logs import`."""

import csv

from tests.cli.run import shunlu
from tests.high_street import TOWN

# Monday 1 January 2024, 00:00 UTC.
MONDAY_S, HOUR_S, DAY_S = 1_704_067_200, 3600, 86_400


def shown(request, after_s=0, order="order", accepted=0, **cells):
    row = {"request_id": request, "time": MONDAY_S + after_s, "order_id": order}
    return row | {"accepted": accepted} | cells


def places(**names):
    """Returns the columns of places in the high street, which are named as in `origin="a"`."""
    return {
        f"{column}_{axis}": getattr(TOWN.at(name), axis)
        for column, name in names.items()
        for axis in ("lat", "lng")
    }


def write_csv(file, rows):
    with file.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list({name: 0 for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return file


def imported(home, rows, *flags):
    """Imports the rows into `home / "logs"`."""
    table = write_csv(home / "shown.csv", rows)
    return shunlu("logs", "import", table, "--out", home / "logs", "--timezone", "UTC", *flags)


def choices(count=100, accepts=True):
    """Makes hourly requests. Of four orders, the driver takes the dearest, wherever it stands."""
    return [
        shown(
            request,
            request * HOUR_S,
            f"{request}-{row}",
            accepted=accepts and (request + row) % 4 == 3,
            price_minor=1000 * ((request + row) % 4 + 1),
            driver_id=f"driver-{request % 5}",
        )
        for request in range(count)
        for row in range(4)
    ]


def some_declined(rows):
    """Has every other request declined whole, so that no column gives the label away."""
    return [row | {"accepted": row["accepted"] and row["request_id"] % 2} for row in rows]
