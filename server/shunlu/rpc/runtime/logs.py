"""Logs one JSON object a line. Nothing that a caller sent is logged, so no place and no token."""

import json
import logging
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonLines(logging.Formatter):
    def __init__(self, on_every_line: Mapping[str, object] = {}) -> None:
        super().__init__()
        self._on_every_line = on_every_line

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # A library's message may quote a caller's data; its template cannot.
            "event": str(record.msg).partition("\n")[0],
            **self._on_every_line,
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info and record.exc_info[0]:
            # So may an exception's text.
            line["error"] = record.exc_info[0].__name__
            line["traceback"] = [
                f"{frame.filename}:{frame.lineno} {frame.name}"
                for frame in traceback.extract_tb(record.exc_info[2])
            ]
        return json.dumps(line, default=str)


def log_to_stderr(level: str, **on_every_line: object) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(on_every_line))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("shunlu").setLevel(level.upper())
