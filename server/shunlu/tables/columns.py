"""The columns that a command asks for, and where they are in a user's header."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from shunlu.errors import InvalidInput
from shunlu.tables.frames import TableSource

_NAMES_LISTED = 40
_AREA = re.compile("locationid|zoneid|zone$|censustract|communityarea|address|stationid|geohash")


@dataclass(frozen=True)
class Column:
    """The name wins over every synonym, and earlier synonyms win over later ones."""

    name: str
    kind: Literal["text", "number", "integer", "time", "boolean"]
    required: bool = True
    synonyms: tuple[str, ...] = ()
    places: tuple[str, ...] = ()
    """A column with one of these names may hold this coordinate's place as a WKT point."""


def place_columns(name: str, *other_names: str) -> tuple[Column, Column]:
    """Returns `<name>_lat` and `<name>_lng`, with their usual spellings under each name."""

    def column(*words: str) -> Column:
        ours, *synonyms = (
            spelling.strip("_")
            for place in (name, *other_names)
            for word in words
            for spelling in (f"{place}_{word}", f"{word}_{place}")
        )
        return Column(ours, "number", synonyms=tuple(synonyms), places=(name, *other_names))

    return column("lat", "latitude"), column("lng", "lon", "long", "longitude")


def bare(name: str) -> str:
    """Normalises a name, so that `pickup_lat`, `Pickup Lat` and `pickupLat` are equal."""
    return re.sub(r"[\s_.-]", "", name.casefold())


def listed(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def expected_names(columns: Sequence[Column], renames: Mapping[str, str]) -> set[str]:
    """Returns the bare names by which to tell the header from the titles above it."""
    return {bare(name) for c in columns for name in (renames.get(c.name, c.name), *c.synonyms)}


def locate(
    path: TableSource,
    header: Sequence[str],
    columns: Sequence[Column],
    renames: Mapping[str, str],
    points: Collection[int] = (),
) -> dict[str, int]:
    """Finds the position of each column that the file has. The columns at `points` hold WKT."""
    bare_header = [bare(name) for name in header]
    listing = f"Its columns are: {', '.join(name for name in header if name)[:1000]}."

    def positions_of(name: str) -> list[int]:
        alike = [i for i, theirs in enumerate(bare_header) if theirs == bare(name)]
        return [i for i in alike if header[i] == name] or alike

    found = {c.name: positions_of(renames.get(c.name, c.name)) for c in columns}
    for column in columns:
        ours = column.name
        if ours in renames and not found[ours]:
            message = f"{path} has no column {renames[ours]} (--column {ours}={renames[ours]})."
            raise InvalidInput("MISSING_COLUMN", f"{message} {listing}")
        for synonym in column.synonyms:
            if not found[ours] and (positions := positions_of(synonym)) not in found.values():
                found[ours] = positions
        for place in column.places:
            names = (place + suffix for suffix in ("", "point", "location", "geom", "wkt"))
            found[ours] = found[ours] or [i for n in names for i in positions_of(n) if i in points]
        if len(found[ours]) > 1:
            message = f"{path} has more than one column {header[found[ours][0]]}. Rename one."
            raise InvalidInput("DUPLICATE_COLUMN", message)

    if missing := [c.name for c in columns if c.required and not found[c.name]]:
        advice = f"Name yours with --column OURS=THEIRS, as in --column {missing[0]}=NAME."
        areas = [name for name in header if _AREA.search(bare(name)) and "time" not in bare(name)]
        has_coordinates = points or any(re.search("lat(itude)?$|^lat", n) for n in bare_header)
        if areas and not has_coordinates and any(c.places for c in columns if c.name in missing):
            advice = (
                f"It seems to have no coordinates, only zones or addresses ({', '.join(areas)}). "
                "Join each to a latitude and a longitude first."
            )
        message = f"{path} has no column {', '.join(missing)}. {listing} {advice}"
        raise InvalidInput("MISSING_COLUMN", message)
    return {name: positions[0] for name, positions in found.items() if positions}
