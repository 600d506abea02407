from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

from shunlu.plain_text import aligned


@contextmanager
def progress_bar(title: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Gives the function that moves it on by one. It is drawn on a terminal only."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=total)
        yield lambda: progress.advance(task)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    print_lines(aligned(rows))
