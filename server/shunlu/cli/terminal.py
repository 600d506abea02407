from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from shunlu.plain_text import aligned, printable_lines


@contextmanager
def progress_bar(title: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Gives the function that moves it on by one. It is drawn on a terminal only."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=total)
        yield lambda: progress.advance(task)


def echo(text: object = "") -> None:
    """All output takes this way, since any of it may quote an id or a cell of a user's file."""
    print(printable_lines(str(text)), flush=True)  # noqa: T201


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        echo(line)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    print_lines(aligned(rows))
