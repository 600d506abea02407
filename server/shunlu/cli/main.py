import atexit
import gc
import io
import os
import sys

import typer

from shunlu.cli import (
    assign,
    campaign,
    coupons,
    demo,
    dictionaries,
    eta,
    experiment,
    funnel,
    load,
    logs,
    match,
    models,
    protos,
    rank,
    replay,
    roads,
    safety,
    serve,
    simulate,
    store,
    subsidy,
    travel,
    uplift,
)
from shunlu.errors import ShunluError
from shunlu.garbage import collect_rarely
from shunlu.plain_text import printable_lines

app = typer.Typer(
    help="Matches drivers and riders on real roads.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.add_typer(roads.app, name="roads")
app.command()(match.match)
app.command()(assign.assign)
app.command()(replay.replay)
app.command()(serve.serve)
app.command()(serve.status)
app.add_typer(store.app, name="store")
app.command()(load.load)
app.command()(protos.protos)
app.command()(simulate.simulate)
app.add_typer(logs.app, name="logs")
app.add_typer(dictionaries.profiles, name="profiles")
app.add_typer(dictionaries.recall, name="recall")
app.add_typer(rank.app, name="rank")
app.add_typer(models.app, name="models")
app.add_typer(experiment.app, name="experiment")
app.add_typer(uplift.app, name="uplift")
app.add_typer(coupons.app, name="coupons")
app.add_typer(campaign.app, name="campaign")
app.add_typer(subsidy.app, name="subsidy")
app.add_typer(safety.app, name="safety")
app.add_typer(eta.app, name="eta")
app.add_typer(travel.app, name="travel")
app.add_typer(funnel.app, name="funnel")


def main() -> None:
    # Our matrices have few columns, so OpenBLAS's threads cost more in spinning than they save.
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_rarely()
    # The interpreter would otherwise take every module's cycles apart on its way out.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (ShunluError, OSError) as error:
        sys.exit(printable_lines(f"shunlu: {error}"))
