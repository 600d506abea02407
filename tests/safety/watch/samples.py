"""The simulator's city, and deviation models of the first layout that were trained in it."""

import tempfile
from functools import cache
from pathlib import Path

from shunlu.models.folder import open_model
from shunlu.roads.build import build_roads
from shunlu.roads.network import Roads
from shunlu.safety.watch.deviation import DeviationModel
from shunlu.simulator.city import write_city

FORMAT_1 = Path(__file__).parent / "format_1"
_SCRATCH = tempfile.TemporaryDirectory()
CITY_FOLDER = Path(_SCRATCH.name, "roads")


@cache
def city():
    write_city(CITY_FOLDER.with_name("city.osm"))
    build_roads(CITY_FOLDER.with_name("city.osm"), CITY_FOLDER)
    return Roads.load(CITY_FOLDER)


@cache
def sample_model(generation):
    return DeviationModel(open_model(FORMAT_1 / generation, "deviation"))
