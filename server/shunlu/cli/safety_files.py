from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags, ReadFlags
from shunlu.cli.safety_scan import Calls, Chat, ChatModelFolder
from shunlu.errors import InvalidInput
from shunlu.folders import check_new
from shunlu.terminal import echo, print_lines, print_table, progress_bar

Model = Annotated[Path, Option(help="From `shunlu safety train`.", metavar="DIR")]


def rules(model: Model) -> None:
    """Show a model as a few readable rules, with the precision of each."""
    from shunlu.models.repository import read_version
    from shunlu.safety.classifier import SECTION, Classifier
    from shunlu.safety.training.measures import rule_table

    if not (model / "manifest.json").is_file():
        raise InvalidInput("BAD_MODEL", f"{model} is no model: it has no manifest.json.")
    version = read_version(model, str(model))
    if SECTION not in version.manifest.parameters:
        raise InvalidInput("BAD_MODEL", f"{model} is not one of safety's tree models.")
    config = Classifier(version).config
    echo("Precision, with its 95% confidence interval, and recall are measured on the test set.")
    for outcome in config.outcomes:
        echo(f"\n{outcome}:")
        if found := config.rules.get(outcome):
            print_table(rule_table(found))
        else:
            echo("No short rule raises the probability by much.")


@option_groups
def score(
    bookings: Annotated[Path, Argument(help="With the columns that trained the model.")],
    model: Model,
    out: options.OutTable,
    chat: Chat = None,
    calls: Calls = None,
    chat_model: ChatModelFolder = None,
    skip_checks: options.SkipChecks = False,
    *,
    read: PlaceReadFlags,
) -> None:
    """Add a risk model's probabilities to a table of bookings."""
    from shunlu.api.safety import score_risk

    score_risk(
        bookings,
        model,
        chat=chat,
        calls=calls,
        chat_model=chat_model,
        out=out,
        skip_checks=skip_checks,
        **read.keywords(),
    )


@option_groups
def labels(
    out: options.OutTable,
    state: Annotated[
        Path | None, Option(help="A server's state folder. It may be running.", metavar="DIR")
    ] = None,
    store: Annotated[
        str | None,
        Option(help="The replicas' Valkey or Redis.", metavar="URL", envvar="SHUNLU_STORE"),
    ] = None,
    tickets: Annotated[
        Path | None, Option(help="trip_id, outcome, and perhaps happened.", metavar="FILE")
    ] = None,
    *,
    read: ReadFlags,
) -> None:
    """Merge tickets, reviews and riders' answers into weighted labels for training."""
    from shunlu.api.safety import merge_labels

    merge_labels(tickets, state=state, store=store, out=out, **read.keywords())


def simulate(
    out: options.OutFolder,
    bookings: Annotated[int, Option(min=100, max=1_000_000, help="How many.")] = 10_000,
    seed: options.Seed = 0,
) -> None:
    """Write simulated bookings, disputes, positions, chat and calls to train on."""
    from shunlu.simulator.risk_tables import write_risk_tables

    check_new(out)
    with progress_bar("Simulating"):
        counts = write_risk_tables(out, bookings, seed)
    print_lines(
        f"Wrote {count:,} simulated rows to {out / name}." for name, count in counts.items()
    )
