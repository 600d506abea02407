"""Tunes Python's garbage collector, for commands and for the server's workers."""

import gc

# Imports, rows and batches make many objects and few cycles, so the default of 700 wastes time.
_COLLECT_EVERY_OBJECTS = 20_000


def collect_rarely() -> None:
    gc.set_threshold(_COLLECT_EVERY_OBJECTS)
