"""The command line, run in this process."""

import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from io import StringIO
from typing import NamedTuple
from unittest.mock import patch

import typer

from shunlu.cli.main import main

# Typer would build all the commands again for each call.
typer.main.get_command = cache(typer.main.get_command)


class Ran(NamedTuple):
    out: str
    error: str
    """Empty if it succeeded."""


def shunlu(*arguments):
    out, error = StringIO(), StringIO()
    with (
        patch.object(sys, "argv", ["shunlu", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(error),
    ):
        try:
            main()
        except SystemExit as exit:
            return Ran(out.getvalue(), f"{error.getvalue()}{exit.code}" if exit.code else "")
    raise AssertionError("the command line did not exit")
