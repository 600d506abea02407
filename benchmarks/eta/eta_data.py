"""What the benchmarks of delivery times share."""

from pathlib import Path
from zoneinfo import ZoneInfo

from shunlu.eta import files
from shunlu.eta.replay import Delivery
from shunlu.tables import ReadOptions, read_rows

NAIROBI = ZoneInfo("Africa/Nairobi")


def sendy(data: Path, part: str) -> list[Delivery]:
    """Reads the deliveries whose times are in order."""
    path = data / "sendy" / f"{part}.csv.gz"
    rows = read_rows(path, "deliveries", files.DELIVERY_COLUMNS, ReadOptions(NAIROBI.key))
    return files.read_deliveries(rows)


def print_table(header, rows) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()
