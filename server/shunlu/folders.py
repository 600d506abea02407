"""Writing a folder so that a failure leaves it as it was."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shunlu.errors import InvalidInput

_SCRATCH_PREFIX = ".staging-"


def content_names(folder: Path) -> list[str]:
    """Lists the folder, without what a staged write or the file system itself has put there."""
    names = (path.name for path in folder.iterdir())
    return sorted(n for n in names if n != "lost+found" and not n.startswith(_SCRATCH_PREFIX))


def check_new(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InvalidInput("BAD_OUTPUT", f"{folder} is not empty. Name a new folder.", "--out")


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yields an empty folder that takes the target's place once the block ends well.

    A reader sees all of it or none.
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


@contextmanager
def staged_files(target: Path) -> Iterator[Path]:
    """Yields an empty folder whose files replace all of the target's once the block ends well.

    The target stays the same folder, so a bind mount of it shows the new files. They arrive one
    by one, so a reader needs checksums. The old files are unlinked, never overwritten, so a server
    that has them mapped carries on.
    """
    if not target.exists():
        with staged_folder(target) as staged:
            yield staged
        return
    for abandoned in target.glob(f"{_SCRATCH_PREFIX}*"):
        shutil.rmtree(abandoned)
    # Inside the target, which may be a file system of its own.
    with tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=target) as scratch:
        yield Path(scratch)
        names = {file.name for file in Path(scratch).iterdir()}
        for name in names:
            Path(scratch, name).replace(target / name)
    for name in content_names(target):
        if name not in names:
            (target / name).unlink()
