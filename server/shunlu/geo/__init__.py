"""Places, datums and polylines. Past the API and the file readers, everything is WGS 84."""

from shunlu.geo.datums import Datum
from shunlu.geo.lines import Line, compress_line, decode_line, encode_line
from shunlu.geo.places import Place, along, checked_place, distance_m

__all__ = [
    "Datum",
    "Line",
    "Place",
    "along",
    "checked_place",
    "compress_line",
    "decode_line",
    "distance_m",
    "encode_line",
]
