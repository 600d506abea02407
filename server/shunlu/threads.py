"""Sets how searches share the cores with the threads that accept calls."""

import os
import time

# Those threads then get three times a search's share. If they fell behind, calls would queue
# inside gRPC, where health checks and writes wait with the searches.
_SEARCH_NICENESS = 5
# A fifth of a search holds the GIL, so more threads than this gain little.
_MAX_DEFAULT_THREADS = 4


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def default_search_threads(workers: int = 1) -> int:
    return max(min(core_count() // workers, _MAX_DEFAULT_THREADS), 1)


def give_way() -> None:
    """Hands the GIL to a thread that waits for it, which would otherwise wait a switch interval."""
    time.sleep(0)


def lower_priority() -> None:
    """On Linux this affects only the calling thread."""
    os.nice(_SEARCH_NICENESS)
