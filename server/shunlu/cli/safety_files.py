import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags, ReadFlags
from shunlu.cli.safety_scan import Calls, Chat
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
    *,
    read: PlaceReadFlags,
) -> None:
    """Add a risk model's probabilities to a table of bookings."""
    from shunlu.models.folder import open_model
    from shunlu.safety.risk.model import RISK, RiskModel
    from shunlu.safety.training.scoring import score_bookings
    from shunlu.safety.training.tables import SideFiles
    from shunlu.tables import check_output

    check_output(out)
    opened = RiskModel(open_model(model, RISK))
    reading = read.options(opened.config.timezone)
    print_lines(score_bookings(bookings, SideFiles(chat=chat, calls=calls), reading, opened, out))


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
    from shunlu.safety.labels import Invitation, stored_labels
    from shunlu.safety.training import labels as training
    from shunlu.store.redis import RedisStore
    from shunlu.store.snapshot import snapshot
    from shunlu.tables import check_output

    if not (state or store or tickets):
        raise InvalidInput(
            "BAD_SETTING", "Give --state DIR or --store URL, --tickets FILE, or both."
        )
    check_output(out)
    pairs = [f"labels.{pair.strip().removeprefix('labels.')}" for pair in read.column or ()]
    reading = replace(read, column=pairs).options()
    reading.check_renames(labels=training.LABEL_COLUMNS)
    found, notes = training.read_labels(tickets, reading) if tickets else ([], [])
    invitations: list[Invitation] = []
    # It only reads, so the store's durability settings do not matter.
    if state or store:
        with (
            snapshot(state)
            if state
            else closing(RedisStore(store or "", is_trusted=True)) as opened
        ):
            stored, invitations = stored_labels(opened, time.time())
        found += stored
        notes += training.reply_rates(found, invitations)
    merged = training.weighted(found, invitations)
    training.write_labels(out, merged)
    counts = Counter(label.source for label in merged)
    sources = "".join(f"; {count:,} from {source}s" for source, count in counts.most_common())
    print_lines([*notes, f"Wrote {len(merged):,} labels to {out}{sources}."])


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
