"""What the benchmarks of delivery times share."""

from itertools import chain
from pathlib import Path
from zoneinfo import ZoneInfo

import pandas as pd

from shunlu.eta import files
from shunlu.eta.replay import Delivery
from shunlu.tables import ReadOptions

NAIROBI = ZoneInfo("Africa/Nairobi")
PLACES = ["pickup_lat", "pickup_lng", "dropoff_lat", "dropoff_lng"]


def sendy(data: Path, part: str) -> list[Delivery]:
    """Reads the deliveries whose times are in order."""
    path = data / "sendy" / f"{part}.csv.gz"
    return files.read_deliveries(path, ReadOptions(NAIROBI.key))[0]


def sendy_frame(data: Path, part: str) -> pd.DataFrame:
    """Reads the same deliveries, with all their columns."""
    frame = pd.read_csv(data / "sendy" / f"{part}.csv.gz")
    times = {name: pd.to_datetime(frame[name]) for name in frame if name.endswith("_at")}
    return frame.assign(**times)[frame.order_id.isin({d.order.id for d in sendy(data, part)})]


def print_table(header, rows) -> None:
    for cells in chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(cells)} |", flush=True)
    print()
