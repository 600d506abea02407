"""The input checks of `eta predict`: on Sendy's later period, and with one column spoilt."""

from itertools import combinations

import numpy as np

from benchmarks.eta.eta_data import PLACES, print_table, sendy_frame
from benchmarks.workload import data_folder
from shunlu.api import predict_eta, train_eta
from shunlu.errors import InvalidInput

COLUMNS = [*PLACES, "distance_m", "temperature_c", "precipitation_mm", "platform"]
SPOILT_ROWS = 2000


def is_stopped(orders, model):
    """A command that sets aside most of the rows, each with its error, has caught them too."""
    try:
        return predict_eta(orders, model, quiet=True).table.total_s.isna().mean() > 0.5
    except InvalidInput:
        return True


def spoilt(orders):
    return {
        "absent": {name: orders.drop(columns=name) for name in COLUMNS},
        "blanked": {name: orders.assign(**{name: np.nan}) for name in COLUMNS},
        "scaled by 100": {name: orders.assign(**{name: 100 * orders[name]}) for name in COLUMNS},
        "divided by 100": {name: orders.assign(**{name: orders[name] / 100}) for name in COLUMNS},
        "swapped": {
            f"{a} with {b}": orders.rename(columns={a: b, b: a})
            for a, b in combinations(COLUMNS, 2)
        },
    }


def main(data):
    known, later = (sendy_frame(data, part) for part in ("train", "test"))
    model = train_eta(known, features=["platform"], learners=["linear"], quiet=True)
    days = [day for _, day in later.groupby(later.placed_at.dt.date)]
    sound = {"the whole later period": [later], "each of its days": days}
    rows = (
        [name, f"{sum(is_stopped(each, model) for each in parts)} of {len(parts)}"]
        for name, parts in sound.items()
    )
    print_table(["unchanged", "false stops (target: 0)"], rows)
    rows = []
    for fault, tables in spoilt(later[:: len(later) // SPOILT_ROWS]).items():
        missed = [name for name, orders in tables.items() if not is_stopped(orders, model)]
        rows.append([fault, f"{len(tables) - len(missed)} of {len(tables)}", ", ".join(missed)])
    print_table(["one column is", "caught (target: all)", "missed"], rows)


if __name__ == "__main__":
    main(data_folder(__doc__))
