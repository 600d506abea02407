from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import saved_to
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags
from shunlu.terminal import echo, print_lines, print_table, progress_bar

app = typer.Typer(no_args_is_help=True, help="Predict conversion over all impressions.")


def _step(help: str) -> object:
    panel = "Each step's actions, as COL or COL=VALUE"
    return Option(help=help, metavar="A,B", rich_help_panel=panel)


@app.command()
@option_groups
def train(
    data: Annotated[Path, Argument(help="A table of impressions, clicked or not.")],
    out: options.OutFolder,
    click: Annotated[str, _step("Opening the item.")] = "click",
    micro: Annotated[str, _step("Actions on its page, such as reviews or chat.")] = "",
    deciding: Annotated[str, _step("Actions that show a decision, such as cart or wish.")] = "",
    buy: Annotated[str, _step("The conversion.")] = "buy",
    features: Annotated[
        str, Option(help="Columns known before the impression. Required.", metavar="A,B")
    ] = "",
    categorical: Annotated[str, Option(help="Numeric features that are ids.", metavar="A,B")] = "",
    time: Annotated[str | None, Option(help="The time to split by.", metavar="COL")] = None,
    group: Annotated[str | None, Option(help="The id of a page or search.", metavar="COL")] = None,
    item: Annotated[
        str | None, Option(help="The item id. A group's rows of one item merge.", metavar="COL")
    ] = None,
    kind: Annotated[
        list[str] | None,
        Option(help="clicks-only, esmm, esm2 or hm3. Default: all that apply.", metavar="NAME"),
    ] = None,
    seed: options.Seed = 0,
    *,
    read: ReadFlags,
) -> None:
    """Compare a clicks-only model, ESMM, ESM² and HM³, and save the best with a report."""
    from shunlu.funnel.kinds import choose_kinds
    from shunlu.funnel.reading import FunnelColumns, read_impressions
    from shunlu.learning.deep import require_torch

    to = saved_to(out)
    require_torch("a funnel")
    steps = {"click": click, "micro": micro, "deciding": deciding, "buy": buy}
    roles = FunnelColumns(
        actions={step: names for step, text in steps.items() if (names := options.names(text))},
        features=options.names(features),
        categorical=options.names(categorical),
        group=group,
        item=item,
        time=time,
        reading=read.options(),
    )
    impressions = read_impressions(data, roles)
    kinds = choose_kinds(impressions.funnel, options.names(",".join(kind or [])))
    print_lines(impressions.notes)

    # These imports come last, so that a fault in the file is reported without the wait for torch.
    from shunlu.funnel import report
    from shunlu.funnel.comparison import compare

    print_table(report.sets_table(impressions))
    with progress_bar("Training", len(kinds)) as advance:
        found = compare(impressions, kinds, seed, advance)
    echo("\nPurchases over all impressions of the test set, with 95% confidence intervals:")
    print_table(report.models_table(found))
    echo(report.verdict(found))
    title = f"Conversion in {data.name}"
    to.save(found.artifact, lambda folder: report.write_reports(impressions, found, title, folder))


@app.command()
@option_groups
def score(
    data: Annotated[Path, Argument(help="A table with the model's features.")],
    model: Annotated[Path, Option(help="A folder from `shunlu funnel train`.", metavar="DIR")],
    out: options.OutTable,
    *,
    read: ReadFlags,
) -> None:
    """Add p_<step> to each row: the probability of that step, if the row is shown."""
    from shunlu.funnel.model import score_table
    from shunlu.tables import check_output

    check_output(out)
    print_lines(score_table(model, data, read.options(), out))
