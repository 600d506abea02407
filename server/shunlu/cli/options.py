"""Flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.journeys import Reading

_FILES, _SERVER = "Reading files", "Reaching the server"

DatumName = Literal["wgs84", "gcj02", "bd09"]
SceneName = Literal["one_off", "regular", "nearby", "cross_city"]

Config = Annotated[Path | None, Option(help="A TOML file of settings.", metavar="FILE")]
RoadsFolder = Annotated[Path, Option(help="A folder from `shunlu roads build`.", metavar="DIR")]
Models = Annotated[
    Path | None, Option(help="The model repository. Default: the rule ranks.", metavar="DIR")
]
Repository = Annotated[Path, Option(help="The model repository.", metavar="DIR")]
Logs = Annotated[Path, Argument(help="A server's logs, or simulated or imported ones.")]
Promote = Annotated[bool, Option("--promote", help="Serve it at once.")]
Complete = Annotated[
    bool, Option("--complete", help="Every outcome has been reported, however recent.")
]
OutTable = Annotated[Path, Option(help="A .csv, .csv.gz or .parquet file.", metavar="FILE")]
OutFolder = Annotated[Path, Option(help="The folder to write.", metavar="DIR")]
Ray = Annotated[
    str | None, Option(help="Work on this Ray cluster: HOST:PORT, or auto.", metavar="ADDRESS")
]

Columns = Annotated[
    list[str] | None,
    Option(help="Your name for one of our columns.", metavar="OURS=THEIRS", rich_help_panel=_FILES),
]
Timezone = Annotated[
    str | None,
    Option(
        help="The IANA zone of times with no offset. Default: the map's.", rich_help_panel=_FILES
    ),
]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None, Option(help="How to read 03/01/2013.", rich_help_panel=_FILES)
]
Datum = Annotated[
    DatumName | None,
    Option(help="The datum of the coordinates. Default: wgs84.", rich_help_panel=_FILES),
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


def check_page(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput("BAD_OUTPUT", f"{path} must end in .html.", "--out")


def reading(
    columns: list[str] | None,
    timezone: str,
    date_order: Literal["dmy", "mdy"] | None,
    datum: str | None,
) -> "Reading":
    from shunlu import geo
    from shunlu.journeys import Reading

    renames = {}
    for pair in columns or ():
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not ours or not theirs:
            raise InvalidInput("BAD_SETTING", f"{pair!r} is not OURS=THEIRS.", "--column")
        renames[ours] = theirs
    return Reading(timezone, renames, date_order, geo.Datum(datum or "wgs84"))
