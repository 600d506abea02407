"""Starts a server in a subprocess, for the demo, the tests and the benchmarks."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from shunlu.errors import Unavailable


@dataclass(frozen=True)
class ServerProcess:
    process: subprocess.Popen[str]
    address: str
    metrics_address: str | None
    log: list[str]


@contextmanager
def running_server(flags: Sequence[object], **popen: Any) -> Iterator[ServerProcess]:
    """Starts a server, by default on a free port, and waits until it is SERVING."""
    command = [sys.executable, "-m", "shunlu", "serve", "--port", "0", *map(str, flags)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **popen) as process:
        assert process.stderr
        log: list[str] = []
        reader = threading.Thread(target=log.extend, args=[process.stderr])
        try:
            for line in process.stderr:
                log.append(line)
                if '"event": "serving"' in line:
                    break
            else:
                raise Unavailable("NOT_STARTED", f"the server did not start: {''.join(log)}")
            serving = json.loads(log[-1])
            reader.start()
            yield ServerProcess(process, serving["address"], serving["metrics"], log)
        finally:
            process.terminate()
            process.wait()
            if reader.is_alive():
                reader.join()
