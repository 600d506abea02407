from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TimeElapsedColumn

from shunlu.plain_text import aligned, printable_lines


@contextmanager
def progress_bar(title: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Gives the function that moves it on by one. It is drawn on a terminal only."""
    with _progress() as progress:
        task = progress.add_task(title, total=total)
        yield lambda: progress.advance(task)


@contextmanager
def progress_by_stage(stages: Sequence[str]) -> Iterator[Callable[[str], None]]:
    """Gives the function that begins a stage. Stages differ in length, so no end is foretold."""
    with _progress("{task.description}", BarColumn(), TimeElapsedColumn()) as progress:
        task = progress.add_task("", total=len(stages))

        def begin(stage: str) -> None:
            done = stages.index(stage)
            title = f"{stage} ({done + 1} of {len(stages)})"
            progress.update(task, description=title, completed=done, refresh=True)

        yield begin


def _progress(*columns: str | ProgressColumn) -> Progress:
    console = Console(stderr=True)
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def echo(text: object = "") -> None:
    """All output takes this way, since any of it may quote an id or a cell of a user's file."""
    print(printable_lines(str(text)), flush=True)  # noqa: T201


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        echo(line)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    print_lines(aligned(rows))
