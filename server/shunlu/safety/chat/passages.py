"""Cuts long text into passages, in which one short sentence is not drowned by the rest."""

import re
from collections.abc import Iterator

# In Chinese and English alike, a token is about four bytes of UTF-8.
MAX_PASSAGE_BYTES = 120
_SENTENCE = re.compile(r"(?:[^.!?;\n\u3002\uff01\uff1f\uff1b]|\.(?=\w))+[.!?\u3002\uff01\uff1f]*")
_WORD = re.compile(r" ?(?:[!-~]{1,20}|\S)")


def passages_of(text: str) -> list[str]:
    """Returns a short text whole. A longer one gives its sentences, or windows of them."""
    whole = " ".join(text.split())
    if len(whole.encode()) <= MAX_PASSAGE_BYTES:
        return [whole] if whole else []
    sentences = (" ".join(each.split()) for each in _SENTENCE.findall(text))
    return list(dict.fromkeys(window for each in sentences for window in _windows(each)))


def _windows(sentence: str) -> Iterator[str]:
    """Windows overlap by half, so that a phrase cut by one lies whole in the next."""
    window: list[str] = []
    size = 0
    for word in _WORD.findall(sentence):
        if size + len(word.encode()) > MAX_PASSAGE_BYTES:
            yield "".join(window).lstrip()
            while size > MAX_PASSAGE_BYTES // 2:
                size -= len(window.pop(0).encode())
        window.append(word)
        size += len(word.encode())
    if window:
        yield "".join(window).lstrip()
