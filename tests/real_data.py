"""Real maps and trips, which are not part of the repository."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("REAL_DATA", Path(__file__).parents[2] / "shared" / "data"))


def real_data(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"the real data file {name} is absent; REAL_DATA names its folder")
    return FOLDER / name
