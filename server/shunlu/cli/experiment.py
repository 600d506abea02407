from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.terminal import print_lines, print_table
from shunlu.errors import InvalidInput

if TYPE_CHECKING:
    from shunlu.rpc.clients.admin import RemoteExperiments

app = typer.Typer(help="Run A/B tests on a server, and read their results.", no_args_is_help=True)

Name = Annotated[str, Argument(help="The experiment's name.")]


@app.command()
def start(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="Its name, unit and arms.")],
    address: options.Address = options.LOCAL_SERVER,
    token_file: options.TokenFile = None,
    ca: options.Ca = None,
    cert: options.Cert = None,
    key: options.Key = None,
) -> None:
    """Start an experiment."""
    from shunlu.experiments.design import read_experiment

    print_table([_remote(address, token_file, ca, cert, key).start(read_experiment(file))])


@app.command()
def ramp(
    name: Name,
    share: Annotated[float, Argument(help="Of the units, from 0 to 1.")],
    address: options.Address = options.LOCAL_SERVER,
    token_file: options.TokenFile = None,
    ca: options.Ca = None,
    cert: options.Cert = None,
    key: options.Key = None,
) -> None:
    """Change how many take part. Nobody changes arms."""
    print_table([_remote(address, token_file, ca, cert, key).ramp(name, share)])


@app.command()
def stop(
    name: Name,
    address: options.Address = options.LOCAL_SERVER,
    token_file: options.TokenFile = None,
    ca: options.Ca = None,
    cert: options.Cert = None,
    key: options.Key = None,
) -> None:
    """Return everyone to the server's own settings."""
    print_table([_remote(address, token_file, ca, cert, key).stop(name)])


@app.command("list")
def list_experiments(
    address: options.Address = options.LOCAL_SERVER,
    token_file: options.TokenFile = None,
    ca: options.Ca = None,
    cert: options.Cert = None,
    key: options.Key = None,
) -> None:
    """Show a server's experiments."""
    print_table(
        _remote(address, token_file, ca, cert, key).all() or [("There are no experiments.",)]
    )


@app.command()
def report(
    name: Name,
    logs: Annotated[Path, Option(help="The server's logs.", metavar="DIR")] = Path(
        "shunlu-state/logs"
    ),
    out: Annotated[Path | None, Option(help="Default: NAME.html.", metavar="FILE.html")] = None,
    complete: options.Complete = False,
) -> None:
    """Give each arm's lifts over the control, with intervals."""
    from shunlu.events.logs import LogReader
    from shunlu.experiment_report import ExperimentReport
    from shunlu.experiments.running import logged_experiment
    from shunlu.experiments.units import rankers_by_arm, read_units

    options.check_page(out)
    experiment = logged_experiment(logs, name)
    if experiment.scene == "travel":
        raise InvalidInput("BAD_EXPERIMENT", f"{name} is on travel. Use `shunlu travel compare`.")
    source = LogReader(logs, complete=complete)
    units, rankers = read_units(source, experiment), rankers_by_arm(source, experiment)
    found = ExperimentReport(experiment, units, rankers, source.simulated)
    page = out or Path(f"{experiment.name}.html")
    found.write(page)
    print_lines([*found.lines(), f"Wrote {page}."])


def _remote(address: str, *credentials: Path | None) -> "RemoteExperiments":
    from shunlu.rpc.clients.admin import AdminClient, RemoteExperiments

    return RemoteExperiments(AdminClient(address, *credentials))
