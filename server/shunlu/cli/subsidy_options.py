"""The flags and files that the commands under `shunlu subsidy` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from shunlu.cli.terminal import print_lines
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from collections.abc import Sequence
    from zoneinfo import ZoneInfo

    from shunlu.incentives.planning.subsidy.allocation import SpendTarget
    from shunlu.incentives.planning.subsidy.elasticity import Elasticity
    from shunlu.incentives.planning.subsidy.queries import Pois as Points
    from shunlu.incentives.planning.subsidy.queries import QueryFile
    from shunlu.tables import Column, ReadOptions, Source
    from shunlu_kernels.earth import Floats

_CLASSES = "Classes"

Queries = Annotated[Path, Argument(help="Requests for a price: places, time and price.")]
Pois = Annotated[
    Path | None, Option(help="Points of interest: lat, lng, and any category.", metavar="FILE")
]
Budget = Annotated[float | None, Option(help="The total budget.", metavar="X")]
Rate = Annotated[
    float | None, Option(help="Or spend this share of the fares, such as 0.05.", metavar="X")
]
Reserve = Annotated[
    float, Option(help="A slot runs only if X times its forecast spend remains.", metavar="X")
]
SlotMinutes = Annotated[int, Option(help="How long a subsidy holds.", rich_help_panel=_CLASSES)]
Resolution = Annotated[
    int, Option(min=2, max=10, help="The finest H3 resolution.", rich_help_panel=_CLASSES)
]
MinQueries = Annotated[
    int, Option(min=1, help="Smaller classes are merged.", rich_help_panel=_CLASSES)
]
QueriesADay = Annotated[int, Option(min=100, max=200_000, help="The simulated demand.")]


def target_of(budget: float | None, rate: float | None) -> "SpendTarget | None":
    from shunlu.incentives.planning.subsidy.allocation import SpendTarget

    if budget is not None and rate is not None:
        raise InvalidInput("BAD_SETTING", "Give --budget or --rate, not both.")
    return None if budget is None and rate is None else SpendTarget(budget or 0.0, rate or 0.0)


def in_local_time(
    path: Path, reading: "ReadOptions", model_columns: "Sequence[Column]" = ()
) -> tuple["Source", "ZoneInfo"]:
    from shunlu.incentives.planning.subsidy import queries
    from shunlu.zones import time_zone

    ours = [*queries.QUERY_COLUMNS, *queries.OUTCOME_COLUMNS, *model_columns]
    reading.check_renames(queries=ours, history=queries.QUERY_COLUMNS, pois=queries.POI_COLUMNS)
    source = queries.open_queries(path, reading)
    return source, time_zone(source.options.timezone, "--timezone")


def read_queries(source: "Source") -> "QueryFile":
    from shunlu.incentives.planning.subsidy import queries

    file = queries.read_queries(source)
    print_lines(file.rows.summary())
    return file


def read_pois(path: Path | None, reading: "ReadOptions") -> "Points | None":
    from shunlu.incentives.planning.subsidy import queries

    if path is None:
        return None
    pois, rows = queries.read_pois(path, reading)
    print_lines(rows.summary())
    return pois


def order_probabilities(file: "QueryFile", elasticity: "Elasticity", pois: Path | None) -> "Floats":
    """Returns the model's probability of an order, by query and level."""
    from shunlu.incentives.planning.subsidy.features import query_features
    from shunlu.zones import time_zone

    own, notes = elasticity.own_features(file)
    reading = file.rows.source.options
    points = read_pois(pois, reading)
    computed = query_features(file.queries, file.queries, time_zone(reading.timezone), points)
    print_lines([*notes, *elasticity.missing_feature_notes(computed, own)])
    return elasticity.probabilities(computed, own)
