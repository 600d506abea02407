"""The flags that say how to read a user's files."""

from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from shunlu.cli.options import DatumName
from shunlu.cli.terminal import echo
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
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

    def options(self, default_zone: str = "UTC", datum: str | None = None) -> "ReadOptions":
        """With "" as `default_zone`, the reader takes the zone from the file's places."""
        from shunlu.geo import Datum
        from shunlu.tables import ReadOptions
        from shunlu.zones import time_zone

        if self.timezone:
            time_zone(self.timezone, "--timezone")
        renames = {}
        for pair in self.column or ():
            ours, _, theirs = (part.strip() for part in pair.partition("="))
            if not ours or not theirs:
                raise InvalidInput("BAD_SETTING", f"{pair!r} is not OURS=THEIRS.", "--column")
            renames[ours] = theirs
        return ReadOptions(
            timezone=self.timezone or default_zone,
            renames=renames,
            date_order=self.date_order,
            datum=Datum(datum or "wgs84"),
            encoding=self.encoding,
            notify=cache(echo),  # A file that is opened twice is mentioned once.
        )


@dataclass(frozen=True)
class PlaceReadFlags(ReadFlags):
    """For files with coordinates."""

    datum: Annotated[
        DatumName | None,
        Option(help="The datum of the coordinates. Default: wgs84.", rich_help_panel=_PANEL),
    ] = None

    def options(self, default_zone: str = "UTC", datum: str | None = None) -> "ReadOptions":
        """`datum` is the setting's, which the flag overrides."""
        return super().options(default_zone, self.datum or datum)
