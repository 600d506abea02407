from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags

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
    from shunlu.api.funnels import train_funnel

    train_funnel(
        data,
        features=features,
        click=click,
        micro=micro,
        deciding=deciding,
        buy=buy,
        categorical=categorical,
        time=time,
        group=group,
        item=item,
        kind=",".join(kind or ()),
        seed=seed,
        out=out,
        **read.keywords(),
    )


@app.command()
@option_groups
def score(
    data: Annotated[Path, Argument(help="A table with the model's features.")],
    model: Annotated[Path, Option(help="A folder from `shunlu funnel train`.", metavar="DIR")],
    out: options.OutTable,
    skip_checks: options.SkipChecks = False,
    *,
    read: ReadFlags,
) -> None:
    """Add p_<step> to each row: the probability of that step, if the row is shown."""
    from shunlu.api.funnels import score_funnel

    score_funnel(data, model, out=out, skip_checks=skip_checks, **read.keywords())
