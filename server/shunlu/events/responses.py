"""Buffers responses for the logs, and caches them so that later events can be joined to them."""

import struct
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.events.event import Event, Kind
from shunlu.events.folder import RESPONSES, LogFolder, as_times

MAX_WAITING_ROWS = 400_000
# The longest window of a real-time feature. Older responses stay only in a small cache.
_TIME_TO_LIVE_S, _SMALL_CACHE_BYTES = 30 * 60, 16 << 20
# These are a response's costs beside those of its items.
_ROWS_OVERHEAD, _BYTES_OVERHEAD = 15, 250
# So many characters of attributes count as a further row.
_CHARACTERS_A_ROW = 500
_FIGURES = struct.Struct("2f")
_BLANKS = {"O": "", "f": np.nan, "i": 0, "u": 0, "M": "NaT"}

Floats32 = NDArray[np.float32]
Columns = Mapping[str, NDArray[Any]]


class Query(msgspec.Struct, frozen=True, gc=False):
    """Describes a search: who asked, and for which journey."""

    topic: str
    """This is the kind of item that is listed."""
    scene: str
    user_id: str
    query_id: str
    """This is the id of the requester's own order or trip."""
    cell: int
    end_cell: int
    starts_s: float
    time_s: float


class ResponseLayout(Protocol):
    """Responses with the same layout have the same columns, and are written together."""

    @property
    def names(self) -> tuple[str, ...]:
        """These are the names of the logged features. A row may have further columns."""

    def columns(
        self, details: NDArray[np.void], features: Floats32, attributes: Columns
    ) -> Columns:
        """Returns the domain's own columns, for these listed items."""


class Response(msgspec.Struct, gc=False):
    request_id: str
    query: Query
    ranker: str
    arms: str
    sequence: int
    """The real-time features had seen the journal up to this entry."""
    layout: ResponseLayout
    listed_ids: Sequence[str]
    details: NDArray[np.void]
    features: Floats32
    figures: Floats32
    """Each listed item has two values here, which its shown event will carry."""
    sample: Floats32
    """These are the features of some unlisted items, which only training needs."""
    attributes: Mapping[str, str | Sequence[str]] = {}
    """Each column has one text for all rows, or one for each listed item and each of the sample."""


class _CachedResponse(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A response is cached as MessagePack, in a tenth of the memory."""

    time_s: float
    topic: str
    user_id: str
    cell: int
    listed_ids: Sequence[str]
    figures: bytes


class _CachedTime(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Decodes only the first field of a `_CachedResponse`."""

    time_s: float


_pack = msgspec.msgpack.Encoder().encode
_unpack = lru_cache(16)(msgspec.msgpack.Decoder(_CachedResponse).decode)
_unpack_time = msgspec.msgpack.Decoder(_CachedTime).decode


class ResponseBuffer:
    def __init__(self, max_cache_bytes: float) -> None:
        self.dropped = 0
        """This counts the responses that never reached the logs."""
        self._max_cache_bytes = max_cache_bytes
        self._waiting: list[Response] = []
        self._waiting_rows = self._cache_bytes = 0
        self._cache: OrderedDict[str, bytes] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, response: Response) -> None:
        ids, query = response.listed_ids, response.query
        figures = response.figures.tobytes()
        packed = _pack(
            _CachedResponse(query.time_s, query.topic, query.user_id, query.cell, ids, figures)
        )
        row_count = len(ids) + len(response.sample) or 1
        characters = sum(_length(texts, row_count) for texts in response.attributes.values())
        with self._lock:
            if self._waiting_rows < MAX_WAITING_ROWS:
                self._waiting.append(response)
                self._waiting_rows += len(ids) + _ROWS_OVERHEAD + characters // _CHARACTERS_A_ROW
            else:
                self.dropped += 1
            self._cache[response.request_id] = packed
            self._cache_bytes += len(packed) + _BYTES_OVERHEAD
            while self._should_evict_oldest(query.time_s):
                _, oldest = self._cache.popitem(last=False)
                self._cache_bytes -= len(oldest) + _BYTES_OVERHEAD

    def join(self, event: Event) -> Event | None:
        """Joins the event to its response. Returns None if that response lacks the item."""
        packed = self._cache.get(event.request_id)
        if packed is None:
            return event
        response = _unpack(packed)
        if event.item_id not in response.listed_ids:
            return None
        at = _FIGURES.size * response.listed_ids.index(event.item_id)
        figures = _FIGURES.unpack_from(response.figures, at) if event.kind is Kind.SHOWN else None
        return msgspec.structs.replace(
            event,
            topic=response.topic,
            user_id=response.user_id,
            cell=response.cell,
            figures=figures,
        )

    def flush(self, folder: LogFolder, now_s: float) -> None:
        waiting = self._take_waiting()
        unwritten, by_layout = len(waiting), defaultdict(list)
        for response in waiting:
            by_layout[id(response.layout)].append(response)
        try:
            for alike in by_layout.values():
                folder.add(RESPONSES, response_columns(alike), now_s)
                unwritten -= len(alike)
        finally:
            self.dropped += unwritten

    def drop(self) -> None:
        """Replaces `flush` when the logs have no room."""
        self.dropped += len(self._take_waiting())

    def _take_waiting(self) -> list[Response]:
        with self._lock:
            waiting, self._waiting, self._waiting_rows = self._waiting, [], 0
        return waiting

    def _should_evict_oldest(self, now_s: float) -> bool:
        if self._cache_bytes > self._max_cache_bytes:
            return True
        if self._cache_bytes <= _SMALL_CACHE_BYTES:
            return False
        return _unpack_time(next(iter(self._cache.values()))).time_s < now_s - _TIME_TO_LIVE_S


def response_columns(responses: Sequence[Response]) -> Columns:
    """Makes a row for each item. Sampled rows and empty responses have rank 0 and no id."""
    layout = responses[0].layout
    blank = np.full((1, responses[0].features.shape[1]), np.nan, np.float32)
    blocks = [(each.features, each.sample if len(each.features) else blank) for each in responses]
    features = np.concatenate([block for pair in blocks for block in pair])
    sizes = [len(listed) + len(others) for listed, others in blocks]
    queries = [response.query for response in responses]

    def repeated(values: Sequence[object], dtype: type = object) -> NDArray[Any]:
        return np.repeat(np.array(values, dtype), sizes)

    listed = [response.listed_ids for response in responses]
    rank = np.arange(sum(sizes)) - repeated(np.cumsum([0, *sizes[:-1]]).tolist(), int) + 1
    rank[rank > repeated([len(ids) for ids in listed], int)] = 0
    # Joining the bytes is far quicker than joining arrays of records.
    details = np.frombuffer(
        b"".join(each.details.tobytes() for each in responses), responses[0].details.dtype
    )

    def spread(values: NDArray[Any]) -> NDArray[Any]:
        column = np.full(len(rank), _BLANKS[values.dtype.kind], values.dtype)
        column[rank > 0] = values
        return column

    attributes = {
        name: _attribute_column([each.attributes.get(name, "") for each in responses], sizes)
        for name in sorted({name for response in responses for name in response.attributes})
    }
    of_listed = {name: column[rank > 0] for name, column in attributes.items()}
    own = layout.columns(details, features[rank > 0], of_listed)
    return {
        "request_id": repeated([response.request_id for response in responses]),
        "time": as_times(repeated([query.time_s for query in queries], float)),
        **{
            name: repeated([getattr(query, name) for query in queries])
            for name in ("topic", "scene", "user_id", "query_id")
        },
        "cell": repeated([query.cell for query in queries], int),
        "end_cell": repeated([query.end_cell for query in queries], int),
        "starts": as_times(repeated([query.starts_s for query in queries], float)),
        "ranker": repeated([response.ranker for response in responses]),
        "arms": repeated([response.arms for response in responses]),
        "sequence": repeated([response.sequence for response in responses], int),
        "item_id": spread(np.array([id for ids in listed for id in ids], object)),
        "rank": rank,
        **{name: spread(values) for name, values in own.items()},
        **dict(zip(layout.names, features[:, : len(layout.names)].T.copy(), strict=True)),
        **attributes,
    }


def _attribute_column(
    texts: Sequence[str | Sequence[str]], sizes: list[int]
) -> NDArray[np.object_]:
    """A row with no attributes has a null, which JSON functions accept."""
    cells: list[str] = []
    for each, size in zip(texts, sizes, strict=True):
        cells += [each] * size if isinstance(each, str) else each
    return np.array([cell or None for cell in cells], object)


def _length(texts: str | Sequence[str], row_count: int) -> int:
    """A lone text is written in every row."""
    return row_count * len(texts) if isinstance(texts, str) else sum(map(len, texts))
