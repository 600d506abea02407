from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags
from shunlu.cli.terminal import echo, print_lines, print_table, progress_bar

app = typer.Typer(no_args_is_help=True, help="Find whom an offer moves.")

_LATER = "A later period, as a second test"


@app.command()
@option_groups
def train(
    data: Annotated[Path, Argument(help="A table with a row for each user of a campaign.")],
    treatment: Annotated[str, Option(help="The arm that each was in.", metavar="COL")],
    control: Annotated[str, Option(help="The arm that was left alone.", metavar="VALUE")],
    outcome: Annotated[str, Option(help="A yes or no, or an amount.", metavar="COL")],
    out: options.OutFolder,
    features: Annotated[
        str, Option(help="What was known before the treatment. Required.", metavar="A,B")
    ] = "",
    learner: Annotated[
        list[str] | None,
        Option(
            help="response, s, t, x, pca-s, tree, cts-tree, forest, cts-forest, grf, tarnet, "
            "dragonnet or cevae. Give several to compare them. Default: the first four and grf. "
            "With --observational: transfer, transfer-one-tree or transfer-linear (the default).",
            metavar="NAME",
        ),
    ] = None,
    observational: Annotated[
        Path | None,
        Option(help="A large log of a biased policy, to learn from too.", metavar="FILE"),
    ] = None,
    redeemed: Annotated[
        str | None, Option(help="Whether the coupon was used.", metavar="COL")
    ] = None,
    categorical: Annotated[str, Option(help="Numbers that are codes.", metavar="A,B")] = "",
    compare_rows: Annotated[
        int | None,
        Option(min=5_000, help="Compare on at most so many. Default: 100,000.", metavar="N"),
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**31 - 1, help="For the training's own chance.")] = 0,
    time: Annotated[
        str | None,
        Option(help="Test on the last fifth by it.", metavar="COL", rich_help_panel=_LATER),
    ] = None,
    later: Annotated[
        Path | None, Option(help="Test on this table.", metavar="FILE", rich_help_panel=_LATER)
    ] = None,
    *,
    read: ReadFlags,
) -> None:
    """Compare uplift learners on a campaign, and save one with a report."""
    from shunlu.incentives.uplift.reading import TrialColumns, read_data
    from shunlu.models.folder import check_model_output, saving_model

    check_model_output(out)
    roles = TrialColumns(
        treatment=treatment,
        control=control,
        outcome=outcome,
        features=options.names(features),
        categorical=options.names(categorical),
        redeemed=redeemed,
        time=time,
        reading=read.options(),
    )
    asked, log = options.names(",".join(learner or [])), None
    if observational:
        from shunlu.incentives.uplift.transfer.reading import read_both

        rows, log = read_both(data, observational, roles, later)
    else:
        rows = read_data(data, roles, later)

    # Only now, so that a fault in the file is reported without the wait for econml.
    from shunlu.incentives.uplift import findings, learners, pipeline
    from shunlu.incentives.uplift.report import write_reports
    from shunlu.incentives.uplift.transfer import learners as transfer_learners
    from shunlu.incentives.uplift.transfer import pipeline as transfer

    if log:
        names, fit = transfer_learners.candidates(asked), partial(transfer.train, rows, log)
        if not asked:
            rows.notes.append(f"With --observational, the default learner is {names[0]}.")
    else:
        names, fit = learners.candidates(asked), partial(pipeline.train, rows)
    print_lines(rows.notes)
    with progress_bar("Training", pipeline.step_count(rows, names)) as advance:
        study = fit(names, seed=seed, compared_rows=compare_rows, advance=advance)
    with saving_model(out, findings.artifact_of(study)) as folder:
        write_reports(study, f"Uplift in {outcome}, from {data.name}", folder)
    for table in (
        findings.arms_table(study.task),
        findings.learners_table(study.comparison, study.chosen),
    ):
        echo()
        print_table(table)
    print_lines(["", *findings.findings(study), f"Wrote the model and report.html in {out}."])


@app.command()
@option_groups
def score(
    data: Annotated[Path, Argument(help="A table with the model's features.")],
    model: Annotated[Path, Option(help="A folder from `shunlu uplift train`.", metavar="DIR")],
    out: options.OutTable,
    ray: options.Ray = None,
    *,
    read: ReadFlags,
) -> None:
    """Add uplift_<arm> to each row: what that arm is expected to add to the outcome."""
    from shunlu.incentives.uplift.scoring import score_file
    from shunlu.incentives.uplift_model import KIND
    from shunlu.models.folder import open_model
    from shunlu.tables import check_output
    from shunlu.tasks import tasks_on

    check_output(out)
    reading = read.options()
    version = open_model(model, KIND)
    with tasks_on(ray) as tasks, progress_bar("Scoring") as advance:
        scored = score_file(data, version, out, reading, tasks, advance)
    print_lines(scored.notes)
    echo(f"Wrote {scored.row_count:,} rows to {out}, with {', '.join(scored.added)}.")
