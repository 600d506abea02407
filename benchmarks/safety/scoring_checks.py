"""The input checks of `safety score` on YourCabs, and of `funnel score` on Expedia.

Each model trains on the first half of its file by time. The later tenths, and the whole later half,
should not stop the command. Then one column of the later half is blanked or multiplied by 100, or
two are swapped, and that should stop it. A fault that changes no cell is not counted.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from benchmarks.ranking.funnels import EXPEDIA
from benchmarks.workload import data_folder
from shunlu.api.funnels import score_funnel, train_funnel
from shunlu.api.safety import score_risk, train_risk
from shunlu.errors import InvalidInput

PLACES = ["from_lat", "from_long", "to_lat", "to_long"]
TIMES = ["from_date", "booking_created"]


def faults(
    rows: pd.DataFrame, numbers: Sequence[str], times: Sequence[str]
) -> dict[str, Iterator[tuple[str, pd.DataFrame]]]:
    pairs = [*combinations(numbers, 2), *combinations(times, 2)]
    return {
        "blanked": ((n, rows.assign(**{n: np.nan})) for n in (*numbers, *times)),
        "times 100": ((n, rows.assign(**{n: rows[n] * 100})) for n in numbers),
        "swapped": ((f"{a} with {b}", rows.rename(columns={a: b, b: a})) for a, b in pairs),
    }


def measure(
    name: str,
    later: pd.DataFrame,
    score: Callable[[pd.DataFrame], object],
    numbers: Sequence[str],
    times: Sequence[str] = (),
) -> None:
    def stop(rows: pd.DataFrame) -> str:
        try:
            score(rows)
        except InvalidInput as error:
            return str(error)
        return ""

    tenths = [later.iloc[part] for part in np.array_split(np.arange(len(later)), 5)]
    stops = list(filter(None, map(stop, [*tenths, later])))
    print(f"\n{name}: {len(stops)} false stops in 6 later periods.", *stops, sep="\n")
    print("| fault | caught | missed |\n|---|---|---|")
    for fault, tables in faults(later, numbers, times).items():
        caught = {column: bool(stop(rows)) for column, rows in tables if not rows.equals(later)}
        missed = ", ".join(column for column in caught if not caught[column])
        print(f"| {fault} | {sum(caught.values())} of {len(caught)} | {missed} |")


def halves(rows: pd.DataFrame, time: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    ordered = rows.sort_values(time, kind="stable")
    return ordered[: len(rows) // 2], ordered[len(rows) // 2 :]


if __name__ == "__main__":
    folder = data_folder(__doc__)
    cabs = pd.read_csv(
        folder / "yourcabs/bookings.csv.gz", parse_dates=TIMES, date_format="%m/%d/%y %H:%M"
    )
    earlier, later = halves(cabs, "booking_created")
    model = train_risk(earlier, columns={"cancellation": "Car_Cancellation"}, quiet=True)
    own = [name for name in model.artifact.manifest.features if name in cabs]
    measure("YourCabs", later, partial(score_risk, model=model, quiet=True), own + PLACES, TIMES)

    earlier, later = halves(pd.read_csv(folder / "travel/expedia.csv.gz"), "date_time")
    model = train_funnel(
        earlier,
        **EXPEDIA.actions,
        features=EXPEDIA.features,
        categorical=EXPEDIA.categorical,
        group=EXPEDIA.group,
        time=EXPEDIA.time,
        kind="esmm",
        quiet=True,
    )
    features = later[EXPEDIA.features]
    measure("Expedia", features, partial(score_funnel, model=model, quiet=True), EXPEDIA.features)
