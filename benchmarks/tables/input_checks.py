"""How often the input checks stop on real data that is sound, and on data with one mistake."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

from shunlu.features.schema import fit_schema
from shunlu.models.distribution import Distribution, distributions_of
from shunlu.models.input_checks import differences, plausible_range
from shunlu.plain_text import aligned

Periods = tuple[pd.DataFrame, list[pd.DataFrame]]
Columns = dict[str, np.ndarray]
SMALL_FILES = 200
# Two columns within this Kolmogorov-Smirnov distance are counted apart, as they look the same.
ALIKE = 0.1


def in_order(rows: pd.DataFrame) -> Periods:
    """The first 60% of the rows train, and two later periods follow."""
    first, second = int(0.6 * len(rows)), int(0.8 * len(rows))
    return rows[:first], [rows[first:second], rows[second:]]


def with_clock(rows: pd.DataFrame, time: str, **parsing: str) -> pd.DataFrame:
    times = pd.to_datetime(rows[time], **parsing)
    rows = rows.assign(hour=times.dt.hour, weekday=times.dt.day_of_week)
    return rows.iloc[np.argsort(times.to_numpy(), kind="stable")].drop(columns=time)


def yourcabs(data: Path) -> Periods:
    rows = pd.read_csv(data / "yourcabs/bookings.csv.gz")
    rows = with_clock(rows, "booking_created", format="%m/%d/%y %H:%M")
    for name in ("from_area_id", "to_area_id", "vehicle_model_id"):
        rows[name] = rows[name].map(lambda id: f"id{id}", na_action="ignore")
    return in_order(rows.drop(columns=["row#", "from_date", "to_date", "Car_Cancellation"]))


def expedia(data: Path) -> Periods:
    rows = pd.read_csv(data / "travel/expedia.csv.gz").sort_values("date_time", kind="stable")
    others = ["date_time", "score", "timestamp", *rows.filter(regex="_id$|_relevance$")]
    return in_order(rows.drop(columns=others).astype(float))


def nyc(data: Path) -> Periods:
    places = ["pickup_lat", "pickup_lon", "dropoff_lat", "dropoff_lon"]
    friday = pd.read_csv(data / "nyc/trips_2013-03-01_am.csv.gz")
    sunday = pd.read_csv(data / "nyc/trips_2014-12-21.csv.gz")
    sunday[places] = sunday[["o_lat", "o_lon", "d_lat", "d_lon"]]
    return friday[places], [sunday[places]]


def hillstrom(data: Path) -> Periods:
    return in_order(pd.read_csv(data / "uplift/hillstrom.csv.gz").loc[:, :"channel"])


def sendy(data: Path) -> Periods:
    def read(name: str) -> pd.DataFrame:
        rows = with_clock(pd.read_csv(data / f"sendy/{name}.csv.gz"), "placed_at")
        return rows.drop(columns=["order_id", *rows.filter(regex="_at$")])

    return read("train"), [read("test")]


def karlan_zinman(data: Path) -> Periods:
    rows = pd.read_csv(data / "uplift/karlan_zinman.csv.gz")
    features = rows.drop(columns=["applied", "tookup", "loansize", "wave"])
    first, *later = (wave for _, wave in features.groupby(rows["wave"]))
    return first, later


def gerber_green(data: Path) -> Periods:
    rows = pd.read_csv(data / "uplift/gerber_green.csv.gz")
    return in_order(rows[["sex", "yearofbirth", "primary2004", "hhsize"]])


def ihdp(data: Path) -> Periods:
    rows = pd.read_csv(data / "uplift/ihdp.csv.gz").query("replication == 1")
    return in_order(rows.loc[:, "x1":"x25"])


TUNING = yourcabs, expedia, nyc, hillstrom
HELD_OUT = sendy, karlan_zinman, gerber_green, ihdp


class Model:
    """It encodes a table's text as a trained model does, and keeps the training distributions."""

    def __init__(self, rows: pd.DataFrame, *, range_only: bool) -> None:
        cells = texts_of(rows)
        self.schema = fit_schema(cells)
        values = self.schema.encode(cells).values
        self.inputs = distributions_of(self.schema.names, values, self.schema.codes)
        if range_only:
            self.inputs = {
                name: Distribution(is_categorical=d.is_categorical, low=d.low, high=d.high)
                for name, d in self.inputs.items()
            }
        # A column that was blank throughout is nothing to the model.
        self.names = [name for name in self.schema.names if self.inputs[name].low is not None]

    def encode(self, name: str, cells: list[str]) -> np.ndarray:
        alone = type(self.schema)((name,), self.schema.codes)
        return alone.read({name: cells}, ".")[0][:, 0]


def texts_of(rows: pd.DataFrame) -> dict[str, list[str]]:
    return {name: ["" if pd.isna(v) else str(v) for v in rows[name]] for name in rows}


def sound_files(columns: Columns) -> Iterator[tuple[str, str, Columns]]:
    """Yields each file's kind, its description and its columns."""
    count, random = len(next(iter(columns.values()))), np.random.default_rng(0)
    yield "later period", "", columns
    for size in (1, 5, 50):
        for start in random.integers(0, count - size, SMALL_FILES):
            yield f"{size} rows", "", {n: v[start : start + size] for n, v in columns.items()}
    for name, values in columns.items():
        if not np.isnan(values).all():
            low, high = np.nanquantile(values, [0.1, 0.9])
            for end, rows in ("low", values <= low), ("high", values >= high):
                yield "segment", f"{end} {name}", {n: v[rows] for n, v in columns.items()}


def mistakes(
    model: Model, cells: dict[str, list[str]], columns: Columns
) -> Iterator[tuple[str, str, Columns]]:
    """Yields each mistake that changes the table: its kind, its description and its columns."""
    for name in model.names:
        values = columns[name]
        if not np.isnan(values).all():
            yield "blanked", name, {name: values * np.nan}
        if name not in model.schema.codes and np.nan_to_num(values).any():
            yield "× 100", name, {name: values * 100}
            yield "÷ 100", name, {name: values / 100}
    for one, other in combinations(model.names, 2):
        if {one, other} & model.schema.codes.keys():
            swapped = {one: model.encode(one, cells[other]), other: model.encode(other, cells[one])}
        else:
            swapped = {one: columns[other], other: columns[one]}
        are_alike = max(distance(columns[name], swapped[name]) for name in swapped) < ALIKE
        yield "swapped, alike" if are_alike else "swapped", f"{one}/{other}", swapped


def distance(one: np.ndarray, other: np.ndarray) -> float:
    filled = (np.nan_to_num(values, nan=np.inf) for values in (one, other))
    return float(ks_2samp(*filled, method="asymp").statistic)


def measure(periods: Periods, *, range_only: bool, say: Callable[[str], None]) -> dict[str, str]:
    model = Model(periods[0], range_only=range_only)
    tried, stopped = Counter[str](), Counter[str]()
    for later in periods[1]:
        cells = texts_of(later)
        columns = {name: model.encode(name, cells[name]) for name in model.names}
        for kind, what, sound in sound_files(columns):
            found = differences(model.inputs, sound)
            tried[kind] += 1
            stopped[kind] += bool(found)
            if found:
                say(f"false stop, {kind} {what}: {next(iter(found.values()))}")
        for kind, what, changed in mistakes(model, cells, columns):
            is_caught = bool(differences(model.inputs, columns | changed).keys() & changed.keys())
            tried[kind] += 1
            stopped[kind] += is_caught
            if not is_caught:
                say(f"missed, {kind}: {what}")
        for name in (name for name in model.names if name not in model.schema.codes):
            low, high = plausible_range(model.inputs[name])
            values = columns[name][np.nan_to_num(columns[name]) != 0]
            for kind, factor in ("lone value", 1), ("lone × 100", 100), ("lone ÷ 100", 0.01):
                tried[kind] += len(values)
                stopped[kind] += int(((values * factor < low) | (values * factor > high)).sum())
    return {
        kind: f"{stopped[kind] / n:.2%}" if kind.startswith("lone") else f"{stopped[kind]}/{n}"
        for kind, n in tried.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true", help="Use the data that set the limits.")
    parser.add_argument("--range-only", action="store_true", help="Know only each range.")
    parser.add_argument("--errors", action="store_true", help="List false stops and misses.")
    given = parser.parse_args()
    say = print if given.errors else lambda line: None
    results = {
        read.__name__: measure(read(given.data), range_only=given.range_only, say=say)
        for read in (TUNING if given.tuning else HELD_OUT)
    }
    kinds = dict.fromkeys(kind for result in results.values() for kind in result)
    rows = [[kind, *(result.get(kind, "") for result in results.values())] for kind in kinds]
    print("\n".join(aligned([["stopped or named", *results], *rows])))


if __name__ == "__main__":
    main()
