"""Writing a folder so that a reader sees all of it or none."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shunlu.errors import InvalidInput


def check_new(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInput("BAD_OUTPUT", f"{folder} is not empty. Name a new folder.", "--out")


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """An empty folder that takes the target's place once the block ends well.

    The old files are unlinked, never overwritten, so a server that has them mapped carries on.
    """
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    try:
        (scratch / "new").mkdir()
        yield scratch / "new"
        if target.exists():
            target.rename(scratch / "old")
        (scratch / "new").rename(target)
    finally:
        if (scratch / "old").exists() and not target.exists():
            (scratch / "old").rename(target)
        shutil.rmtree(scratch)
