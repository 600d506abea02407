"""The flags that the commands under `shunlu subsidy` share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
Holdout = Annotated[
    float, Option(help="The share of classes that form the control group.", metavar="SHARE")
]
SlotMinutes = Annotated[int, Option(help="How long a subsidy holds.", rich_help_panel=_CLASSES)]
Resolution = Annotated[
    int, Option(min=2, max=10, help="The finest H3 resolution.", rich_help_panel=_CLASSES)
]
MinQueries = Annotated[
    int, Option(min=1, help="Smaller classes are merged.", rich_help_panel=_CLASSES)
]
QueriesADay = Annotated[int, Option(min=100, max=200_000, help="The simulated demand.")]
