"""What the benchmarks of delivery times share."""

from pathlib import Path
from zoneinfo import ZoneInfo

from shunlu.eta import files
from shunlu.eta.replay import Delivery
from shunlu.tables import ReadOptions

NAIROBI = ZoneInfo("Africa/Nairobi")


def sendy(data: Path, part: str) -> list[Delivery]:
    """Reads the deliveries whose times are in order."""
    path = data / "sendy" / f"{part}.csv.gz"
    return files.read_deliveries(path, ReadOptions(NAIROBI.key))[0]


def print_table(header, rows) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()
