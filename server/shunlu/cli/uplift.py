from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags

app = typer.Typer(no_args_is_help=True, help="Estimate each user's uplift from an offer.")

_LATER = "A later period, as a second test"


@app.command()
@option_groups
def train(
    data: Annotated[Path, Argument(help="A table with a row for each user of a campaign.")],
    outcome: Annotated[str, Option(help="A binary or numeric outcome.", metavar="COL")],
    out: options.OutFolder,
    treatment: Annotated[
        str | None, Option(help="Each user's arm. Give this or --dose.", metavar="COL")
    ] = None,
    dose: Annotated[
        str | None, Option(help="Each user's amount, for a monotone curve.", metavar="COL")
    ] = None,
    control: Annotated[
        str | None,
        Option(help="The control arm. With --dose, by default the least.", metavar="VALUE"),
    ] = None,
    strata: Annotated[
        str, Option(help="Treatment was randomised within these groups.", metavar="A,B")
    ] = "",
    features: Annotated[str, Option(help="Pre-treatment columns. Required.", metavar="A,B")] = "",
    learner: Annotated[
        list[str] | None,
        Option(
            help="response, s, t, x, pca-s, tree, cts-tree, forest, cts-forest, grf, tarnet, "
            "dragonnet, cevae or ensemble (the default). Give several to compare them. "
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
    cap_quantile: Annotated[
        float,
        Option(help="Cap a numeric outcome's outliers here. 1 keeps them.", metavar="Q"),
    ] = 0.995,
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
    from shunlu.api.uplift import train_uplift

    train_uplift(
        data,
        treatment=treatment,
        dose=dose,
        control=control,
        strata=strata,
        outcome=outcome,
        features=features,
        learner=",".join(learner or []),
        observational=observational,
        redeemed=redeemed,
        categorical=categorical,
        compare_rows=compare_rows,
        cap_quantile=cap_quantile,
        seed=seed,
        time=time,
        later=later,
        out=out,
        **read.keywords(),
    )


@app.command()
@option_groups
def score(
    data: Annotated[Path, Argument(help="A table with the model's features.")],
    model: Annotated[Path, Option(help="A folder from `shunlu uplift train`.", metavar="DIR")],
    out: options.OutTable,
    doses: Annotated[
        str, Option(help="Amounts to score, for a model trained with --dose.", metavar="X,Y")
    ] = "",
    ray: options.Ray = None,
    skip_checks: options.SkipChecks = False,
    *,
    read: ReadFlags,
) -> None:
    """Add uplift_<arm> to each row: what that arm is expected to add to the outcome."""
    from shunlu.api.uplift import score_uplift

    score_uplift(
        data, model, out=out, doses=doses, ray=ray, skip_checks=skip_checks, **read.keywords()
    )
