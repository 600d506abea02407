"""Opens an OpenStreetMap file by its content, and finds in XML what osmium passes over."""

import bz2
import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat

import osmium

from shunlu.errors import InvalidInput

_COMPRESSIONS: dict[bytes, tuple[str, Callable[..., Any]]] = {
    b"\x1f\x8b": (".gz", gzip.open),
    b"BZh": (".bz2", bz2.open),
}
_OTHER_FILES = {
    b"PK\x03\x04": "is a zip archive. Unpack the map first.",
    b"{": "is JSON. Export the map as XML, which in Overpass is [out:xml].",
}
_KINDS = {"node": osmium.osm.NODE, "way": osmium.osm.WAY, "relation": osmium.osm.RELATION}


class MapFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        # The ids of the objects that an editor marked as deleted, by kind.
        self.deleted: dict[str, set[int]] = {kind: set() for kind in _KINDS}
        if not path.is_file():
            raise InvalidInput("BAD_MAP", f"{path}: there is no such file.")
        if path.stat().st_size == 0:
            raise self.refusal("is empty.")
        with self.reading():
            with path.open("rb") as raw:
                magic = raw.read(3)
            suffix, opened = next(
                (found for start, found in _COMPRESSIONS.items() if magic.startswith(start)),
                ("", open),
            )
            with opened(path, "rb") as content:
                encoding = self._encoding(content.read(1024))
                if encoding == "osm":
                    content.seek(0)
                    self._scan_xml(content)
            if encoding == "pbf" and suffix:
                raise self.refusal(f"is an .osm.pbf inside a {suffix} file. Unpack it first.")
            # Absolute, because the library would fetch a name that looks like a URL.
            self._file = osmium.io.File(path.absolute(), encoding + suffix if encoding else "")
            with osmium.io.Reader(self._file, osmium.osm.NOTHING) as reader:
                if reader.header().has_multiple_object_versions:
                    raise self.several_versions("its objects")

    def objects(self, kind: str, *filters: Any) -> Iterator[Any]:
        """Streams the nodes, ways or relations that pass the filters and are not deleted."""
        with self.reading():
            objects = osmium.FileProcessor(self._file, _KINDS[kind])
            for each in filters:
                objects = objects.with_filter(each)
            deleted = self.deleted[kind]
            yield from (each for each in objects if each.id not in deleted) if deleted else objects

    def refusal(self, why: str) -> InvalidInput:
        return InvalidInput("BAD_MAP", f"{self.path} {why}")

    def several_versions(self, of: str) -> InvalidInput:
        return self.refusal(
            f"holds several versions of {of}: it is a history or change file, or a merge of "
            "extracts of different dates. `osmium time-filter` keeps the latest versions."
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except PermissionError as error:
            raise self.refusal(f"cannot be read: {error.strerror}.") from error
        except (
            *(RuntimeError, ValueError, LookupError, OSError, EOFError),
            *(zlib.error, expat.ExpatError, osmium.InvalidLocationError),
        ) as error:
            why = f"is cut short, or is not an .osm.pbf or .osm file: {error}"
            raise self.refusal(why) from error

    def _encoding(self, start: bytes) -> str:
        """Returns osmium's name for the format, or "" to let it go by the file's name."""
        if b"OSMHeader" in start[:32]:
            return "pbf"
        # Past a byte order mark, and the zeros of UTF-16.
        text = start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")
        for magic, why in _OTHER_FILES.items():
            if text.startswith(magic):
                raise self.refusal(why)
        return "osm" if text.startswith(b"<") else ""

    def _scan_xml(self, content: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        remark: list[str] = []
        last = ("", "", "")

        def root(name: str, _: dict[str, str]) -> None:
            if name == "osmChange":
                raise self.refusal("is a change file. `osmium apply-changes` applies it to a map.")
            if name != "osm":
                raise ValueError(f"it begins with <{name}>")
            parser.StartElementHandler = element

        def element(name: str, attributes: dict[str, str]) -> None:
            nonlocal last
            if name in _KINDS:
                this = name, attributes.get("id", "0"), attributes.get("version", "")
                if this[:2] == last[:2] and this[2] and last[2] and this != last:
                    raise self.several_versions(f"{name} {this[1]}")
                last = this
                if attributes.get("action") == "delete" or attributes.get("visible") == "false":
                    self.deleted[name].add(int(this[1]))
            elif name == "nd" and last[0] == "relation":
                raise self.refusal(
                    "has geometry inside its relations, as Overpass's `out geom` writes it. "
                    "End the query with `(._;>;); out;` instead."
                )
            elif name == "remark":
                parser.CharacterDataHandler = remark.append
                parser.EndElementHandler = end_of_remark

        def end_of_remark(_: str) -> None:
            parser.CharacterDataHandler = parser.EndElementHandler = None
            if "error" in (text := " ".join("".join(remark).split())):
                raise self.refusal(f"is incomplete, since its download failed: {text[:200]}")

        parser.StartElementHandler = root
        parser.ParseFile(content)
