"""Two simulated days in the made-up city, played once for all tests."""

import tempfile
from functools import cache
from pathlib import Path

from shunlu.roads.build import build_roads
from shunlu.simulator.city import write_city
from tests.cli.run import shunlu

_SCRATCH = tempfile.TemporaryDirectory()
_HOME = Path(_SCRATCH.name)


@cache
def city_roads():
    write_city(_HOME / "city.osm")
    build_roads(_HOME / "city.osm", _HOME / "roads")
    return _HOME / "roads"


def simulate(out, *flags, days=1, orders=600, drivers=200):
    sizes = "--days", days, "--orders", orders, "--drivers", drivers
    return shunlu("simulate", "--roads", city_roads(), "--out", out, *sizes, *flags)


@cache
def simulated_logs():
    assert not simulate(_HOME / "logs", days=2, orders=3000, drivers=1200).error
    return _HOME / "logs"
