"""Every file command as a subprocess, on a small input and on one about ten times as large."""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import typer

from benchmarks.interfaces.commands_inputs import FOLDER, Inputs
from benchmarks.interfaces.commands_list import COMMANDS, EXEMPT, Command
from shunlu.cli.main import app

SCALES = 1, 10


def print_commands(data: Path, only: Collection[str] = ()) -> None:
    """Prints a row for each command, or for those that `only` names, such as "roads route"."""
    timed = {command.name for command in COMMANDS}
    unlisted = set(_names(typer.main.get_command(app))) ^ (timed | EXEMPT.keys())
    assert not unlisted, f"Each command is either timed or exempt. These differ: {unlisted}"
    assert timed.issuperset(only), f"These are not timed commands: {set(only) - timed}"

    print("| command | input | small | s | large | s | added µs a row |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for command in COMMANDS:
        if only and command.name not in only:
            continue
        (small, small_s), (large, large_s) = (
            _size_and_seconds(command, Inputs(data, scale)) for scale in SCALES
        )
        print(
            f"| `{command.name}` | {command.unit} | {small:,} | {small_s:.1f} | {large:,} | "
            f"{large_s:.1f} | {1e6 * (large_s - small_s) / (large - small):z,.1f} |",
            flush=True,
        )


def _names(command: Any, *path: str) -> Iterator[str]:
    if not hasattr(command, "commands"):
        yield " ".join(path)
    for name, child in getattr(command, "commands", {}).items():
        yield from _names(child, *path, name)


def _size_and_seconds(command: Command, inputs: Inputs) -> tuple[int, float]:
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        if command.changes:
            shutil.copytree(inputs.path(command.changes), Path(scratch, "out"))
        seconds = inputs.run(command, Path(scratch))
    return inputs.size(command), seconds
