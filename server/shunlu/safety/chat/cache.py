"""Remembers the cues of passages, since backends send a whole conversation again and again."""

import hashlib
import secrets
import threading
from collections import OrderedDict

from shunlu.safety.cues import Cue

MAX_PASSAGES = 200_000


class CueCache:
    """This LRU cache holds no text. Its digests have a random key, which is never written."""

    def __init__(self, capacity: int = MAX_PASSAGES) -> None:
        self._capacity = capacity
        self._key = secrets.token_bytes(32)
        self._cues: OrderedDict[bytes, Cue] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, passage: str) -> Cue | None:
        digest = self._digest(passage)
        with self._lock:
            if (found := self._cues.get(digest)) is not None:
                self._cues.move_to_end(digest)
        return found

    def put(self, passage: str, cues: Cue) -> None:
        digest = self._digest(passage)
        with self._lock:
            self._cues[digest] = cues
            if len(self._cues) > self._capacity:
                self._cues.popitem(last=False)

    def _digest(self, passage: str) -> bytes:
        return hashlib.blake2b(passage.encode(), digest_size=16, key=self._key).digest()
