from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import saved_to
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags
from shunlu.terminal import echo, print_lines, print_table, progress_bar

app = typer.Typer(no_args_is_help=True, help="Estimate each user's uplift from an offer.")

_LATER = "A later period, as a second test"


@app.command()
@option_groups
def train(
    data: Annotated[Path, Argument(help="A table with a row for each user of a campaign.")],
    treatment: Annotated[str, Option(help="Each user's arm.", metavar="COL")],
    control: Annotated[str, Option(help="The control arm.", metavar="VALUE")],
    outcome: Annotated[str, Option(help="A binary or numeric outcome.", metavar="COL")],
    out: options.OutFolder,
    features: Annotated[str, Option(help="Pre-treatment columns. Required.", metavar="A,B")] = "",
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
    categorical: Annotated[
        str, Option(help="Numeric columns that are categories.", metavar="A,B")
    ] = "",
    compare_rows: Annotated[
        int | None,
        Option(min=5_000, help="Rows to compare learners on. Default: 100,000.", metavar="N"),
    ] = None,
    seed: options.Seed = 0,
    time: Annotated[
        str | None,
        Option(help="Test on the latest 20% of rows.", metavar="COL", rich_help_panel=_LATER),
    ] = None,
    later: Annotated[
        Path | None, Option(help="Test on this table.", metavar="FILE", rich_help_panel=_LATER)
    ] = None,
    *,
    read: ReadFlags,
) -> None:
    """Compare uplift learners on a campaign, and save one with a report."""
    from shunlu.incentives.uplift.reading import TrialColumns, read_data

    to = saved_to(out)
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
    if observational:
        from shunlu.incentives.uplift.transfer.reading import read_both

        rows = read_both(data, observational, roles, later)
    else:
        rows = read_data(data, roles, later)

    # Only now, so that a fault in the file is reported without the wait for econml.
    from shunlu.incentives.uplift import findings, learners, pipeline, transfer
    from shunlu.incentives.uplift.report import write_reports

    asked = options.names(",".join(learner or []))
    names = transfer.candidates(asked) if observational else learners.candidates(asked)
    print_lines(rows.notes)
    with progress_bar("Training", pipeline.step_count(rows, names)) as advance:
        study = pipeline.train(rows, names, seed=seed, compared_rows=compare_rows, advance=advance)
    echo()
    print_table(findings.arms_table(study.task))
    echo()
    print_table(findings.learners_table(study.comparison, study.chosen))
    print_lines(["", *findings.findings(study), "", findings.verdict(study)])
    title = f"Uplift in {outcome}, from {data.name}"
    to.save(findings.artifact_of(study), partial(write_reports, study, title))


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
        lines = score_file(data, version, out, reading, tasks, advance)
    print_lines(lines)
