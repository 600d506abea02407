"""On a server's PYTHONPATH, this makes its wall clock a number in a file that a benchmark sets."""

import mmap
import os
import struct
import time
from pathlib import Path

with Path(os.environ["STEPPED_CLOCK"]).open("rb") as file:
    _clock = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
time.time = lambda: struct.unpack_from("d", _clock)[0]
