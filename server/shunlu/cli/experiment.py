from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.server_flags import ServerFlags
from shunlu.errors import InvalidInput
from shunlu.terminal import print_lines, print_table

if TYPE_CHECKING:
    from shunlu.rpc.clients.admin import RemoteExperiments

app = typer.Typer(help="Run A/B tests on a server, and read their results.", no_args_is_help=True)

Name = Annotated[str, Argument(help="The experiment's name.")]


def _experiments(server: ServerFlags) -> "RemoteExperiments":
    from shunlu.rpc.clients.admin import RemoteExperiments

    return RemoteExperiments(server.client())


@app.command()
@option_groups
def start(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="Its name, unit and arms.")],
    server: ServerFlags,
) -> None:
    """Start an experiment."""
    from shunlu.experiments.design import read_experiment

    print_table([_experiments(server).start(read_experiment(file))])


@app.command()
@option_groups
def ramp(
    name: Name,
    share: Annotated[float, Argument(help="The share of units that take part, from 0 to 1.")],
    server: ServerFlags,
) -> None:
    """Change the share of units that take part. No unit changes arms."""
    print_table([_experiments(server).ramp(name, share)])


@app.command()
@option_groups
def stop(name: Name, server: ServerFlags) -> None:
    """Stop an experiment, which returns its units to the server's own settings."""
    print_table([_experiments(server).stop(name)])


@app.command("list")
@option_groups
def list_experiments(server: ServerFlags) -> None:
    """Show a server's experiments."""
    print_table(_experiments(server).all() or [("There are no experiments.",)])


@app.command()
def report(
    name: Name,
    logs: Annotated[Path, Option(help="The server's logs.", metavar="DIR")] = Path(
        "shunlu-state/logs"
    ),
    out: Annotated[Path | None, Option(help="Default: NAME.html.", metavar="FILE.html")] = None,
    complete: options.Complete = False,
) -> None:
    """Give each arm's lifts over the control, with confidence intervals."""
    from shunlu.api.run import check_page
    from shunlu.events.logs import LogReader
    from shunlu.experiment_report import ExperimentReport
    from shunlu.experiments.running import logged_experiment
    from shunlu.experiments.units import rankers_by_arm, read_units

    check_page(out)
    experiment = logged_experiment(logs, name)
    if experiment.scene == "travel":
        raise InvalidInput("BAD_EXPERIMENT", f"{name} is on travel. Use `shunlu travel compare`.")
    source = LogReader(logs, complete=complete)
    units, rankers = read_units(source, experiment), rankers_by_arm(source, experiment)
    results = ExperimentReport(experiment, units, rankers, source.simulated)
    page = out or Path(f"{experiment.name}.html")
    results.write(page)
    print_lines([*results.lines(), f"Wrote {page}."])
