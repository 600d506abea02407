"""A worker process reads its settings from stdin, and reports its start with a line on stdout."""

import json
import os
import pickle
import signal
import sys
import threading

from shunlu.errors import ShunluError
from shunlu.rpc.runtime.logs import log_to_stderr
from shunlu.rpc.server import serve


def _stop_with_supervisor() -> None:
    """The supervisor's end of the pipe closes however the supervisor dies."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _report(*failure: str) -> None:
    print(json.dumps(failure), flush=True)


if __name__ == "__main__":
    settings = pickle.load(sys.stdin.buffer)
    log_to_stderr(settings.log_level, worker=os.getpid())
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    try:
        serve(settings, lambda *_: _report())
    except (ShunluError, OSError) as error:
        _report(getattr(error, "reason", "NOT_STARTED"), str(error))
        sys.exit(1)
