"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

_SERVER = "Reaching the server"

DatumName = Literal["wgs84", "gcj02", "bd09"]
SceneName = Literal["one_off", "regular", "nearby", "cross_city"]

Config = Annotated[Path | None, Option(help="A TOML file of settings.", metavar="FILE")]
RoadsFolder = Annotated[Path, Option(help="A folder from `shunlu roads build`.", metavar="DIR")]
Orders = Annotated[Path, Option(help="A table of riders' orders.", metavar="FILE")]
Trips = Annotated[Path, Option(help="A table of drivers' trips.", metavar="FILE")]
TripScene = Annotated[SceneName, Option(help="The scene of the trips.")]
Models = Annotated[
    Path | None, Option(help="The model repository. Default: the rule ranks.", metavar="DIR")
]
Repository = Annotated[Path, Option(help="The model repository.", metavar="DIR")]
Logs = Annotated[Path, Argument(help="A server's logs, or simulated or imported ones.")]
Promote = Annotated[
    bool, Option("--promote", help="Serve it at once, unless it is a model that fails the gate.")
]
SkipChecks = Annotated[
    bool,
    Option("--skip-checks", help="Go on, even if the columns differ from the training data."),
]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The random seed.")]
Complete = Annotated[
    bool, Option("--complete", help="Every outcome has been reported, however recent.")
]
OutTable = Annotated[Path, Option(help="A .csv, .csv.gz or .parquet file.", metavar="FILE")]
OutFolder = Annotated[Path, Option(help="The folder to write.", metavar="DIR")]
Ray = Annotated[
    str | None, Option(help="Work on this Ray cluster: HOST:PORT, or auto.", metavar="ADDRESS")
]

Address = Annotated[str, Option(help="The server's host and port.", rich_help_panel=_SERVER)]
TokenFile = Annotated[
    Path | None, Option(help="A file with an admin token.", rich_help_panel=_SERVER)
]
Ca = Annotated[
    Path | None, Option(help="Use TLS, and trust this authority.", rich_help_panel=_SERVER)
]
Cert = Annotated[
    Path | None, Option(help="Your certificate, for mutual TLS.", rich_help_panel=_SERVER)
]
Key = Annotated[Path | None, Option(help="Its private key.", rich_help_panel=_SERVER)]
LOCAL_SERVER = "localhost:50051"


def names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]
