import sys

import typer

from shunlu.cli import demo, match, rank, roads, serve
from shunlu.errors import ShunluError

app = typer.Typer(
    help="Matches drivers and riders on real roads.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.add_typer(roads.app, name="roads")
app.command()(match.match)
app.command()(serve.serve)
app.command()(serve.status)
app.command()(rank.simulate)
app.add_typer(rank.app, name="rank")


def main() -> None:
    try:
        app()
    except (ShunluError, OSError) as error:
        sys.exit(f"shunlu: {error}")
