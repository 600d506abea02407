from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags
from shunlu.cli.terminal import echo, print_lines, print_table, progress_bar

app = typer.Typer(no_args_is_help=True, help="Predict conversion over all impressions.")

_STEPS = "Each step's actions, as COL or COL=VALUE"


@app.command()
@option_groups
def train(
    data: Annotated[Path, Argument(help="A table of impressions, clicked or not.")],
    out: options.OutFolder,
    click: Annotated[
        str, Option(help="Opening it.", metavar="A,B", rich_help_panel=_STEPS)
    ] = "click",
    micro: Annotated[
        str, Option(help="Such as reviews or chat.", metavar="A,B", rich_help_panel=_STEPS)
    ] = "",
    deciding: Annotated[
        str, Option(help="Such as cart or wish.", metavar="A,B", rich_help_panel=_STEPS)
    ] = "",
    buy: Annotated[str, Option(help="The goal.", metavar="A,B", rich_help_panel=_STEPS)] = "buy",
    features: Annotated[
        str, Option(help="What was known before the impression. Required.", metavar="A,B")
    ] = "",
    categorical: Annotated[str, Option(help="Numbers that are codes.", metavar="A,B")] = "",
    time: Annotated[str | None, Option(help="To split by.", metavar="COL")] = None,
    group: Annotated[str | None, Option(help="Rows shown together.", metavar="COL")] = None,
    item: Annotated[
        str | None, Option(help="Merge a group's rows of one item.", metavar="COL")
    ] = None,
    kind: Annotated[
        list[str] | None,
        Option(
            help="clicks-only, esmm, esm2 or hm3. Default: all that the steps allow.",
            metavar="NAME",
        ),
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**31 - 1, help="For the training's own chance.")] = 0,
    *,
    read: ReadFlags,
) -> None:
    """Compare a clicks-only model, ESMM, ESM² and HM³, and save the best with a report."""
    from shunlu.funnel.kinds import choose_kinds
    from shunlu.funnel.reading import FunnelColumns, read_impressions
    from shunlu.learning.deep import require_torch
    from shunlu.models.folder import check_model_output, saving_model

    check_model_output(out)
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

    # Only now, so that a fault in the file is reported without the wait for torch.
    from shunlu.funnel import report
    from shunlu.funnel.study import artifact_of, study

    print_table(report.parts_table(impressions))
    with progress_bar("Training", len(kinds)) as advance:
        found = study(impressions, kinds, seed, advance)
        artifact = artifact_of(impressions, found, seed)
    with saving_model(out, artifact) as folder:
        report.write_reports(impressions, found, f"Conversion in {data.name}", folder)
    echo("\nPurchases over all impressions of the testing part, with 95% intervals:")
    print_table(report.models_table(found))
    print_lines([*report.findings(found), f"Wrote the model and report.html in {out}."])


@app.command()
@option_groups
def score(
    data: Annotated[Path, Argument(help="A table with the model's features.")],
    model: Annotated[Path, Option(help="A folder from `shunlu funnel train`.", metavar="DIR")],
    out: options.OutTable,
    *,
    read: ReadFlags,
) -> None:
    """Add p_<step> to each row: the chance of that step, were the row shown."""
    import numpy as np

    from shunlu.funnel.model import FunnelModel
    from shunlu.tables import check_output, read_file

    check_output(out)
    funnel = FunnelModel(model)
    reading = read.options()
    reading.check_renames(data=funnel.columns())
    table = read_file(data, "data", funnel.columns(), reading)
    table.require_some()
    features = funnel.features_of(table)
    added = funnel.probabilities(features.values)
    table.write_with(out, {name: np.where(table.usable(), p, np.nan) for name, p in added.items()})
    print_lines([*table.summary(), *features.notes])
    echo(f"Wrote {len(table):,} rows to {out}, with {', '.join(added)}.")
