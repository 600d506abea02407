"""The flags that say how to read a user's files."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from shunlu.cli.options import DatumName
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.api.run import Options
    from shunlu.tables import ReadOptions

_PANEL = "Reading files"


@dataclass(frozen=True)
class ReadFlags:
    column: Annotated[
        list[str] | None,
        Option(
            help="Your name for one of our columns.", metavar="OURS=THEIRS", rich_help_panel=_PANEL
        ),
    ] = None
    timezone: Annotated[
        str | None,
        Option(
            help="The IANA zone of times with no offset. Default: that of the map, the model or "
            "the places, or else UTC.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, Option(help="How to read 03/01/2013.", rich_help_panel=_PANEL)
    ] = None
    encoding: Annotated[
        str | None, Option(help="Such as gbk or cp1252. Default: detected.", rich_help_panel=_PANEL)
    ] = None

    def keywords(self) -> "Options":
        """Returns the flags as the functions of the Python API take them."""
        columns = {}
        for pair in self.column or ():
            ours, _, theirs = (part.strip() for part in pair.partition("="))
            if not ours or not theirs:
                raise InvalidInput("BAD_SETTING", f"{pair!r} is not OURS=THEIRS.", "--column")
            columns[ours] = theirs
        return {
            "columns": columns,
            "timezone": self.timezone,
            "date_order": self.date_order,
            "encoding": self.encoding,
        }

    def options(self, default_zone: str = "UTC", datum: str | None = None) -> "ReadOptions":
        from shunlu.api.run import Run

        return Run(**self.keywords()).reading(default_zone, datum)


@dataclass(frozen=True)
class PlaceReadFlags(ReadFlags):
    """For files with coordinates."""

    datum: Annotated[
        DatumName | None,
        Option(help="The datum of the coordinates. Default: wgs84.", rich_help_panel=_PANEL),
    ] = None

    def keywords(self) -> "Options":
        return {**super().keywords(), "datum": self.datum}
