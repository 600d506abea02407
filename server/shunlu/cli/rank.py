from pathlib import Path
from typing import Annotated, Literal, get_args

import typer
from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import ReadFlags

app = typer.Typer(help="Train and compare rankers.", no_args_is_help=True)

_TABLE = "A plain table"
_SCENES = (*get_args(options.SceneName), "rider_side")

Scene = Annotated[Literal[options.SceneName, "rider_side"], Option(help="The scene to learn from.")]
Exclude = Annotated[
    str, Option(help="Features of the logs to leave out, such as order.tip.", metavar="A,B")
]


@app.command()
def train(
    logs: options.Logs,
    models: options.Repository,
    ranker: Annotated[
        str,
        Option(help="lr, gbdt, gbdt-lr, lambdarank, leaf-deep, deepfm or funnel.", metavar="NAME"),
    ] = "gbdt",
    scene: Annotated[
        list[str] | None,
        Option(
            help=f"The scenes to learn from: {', '.join(_SCENES)}, several of them, or all. "
            "Default: one_off.",
            metavar="NAME",
        ),
    ] = None,
    promote: options.Promote = False,
    complete: options.Complete = False,
    seed: options.Seed = 0,
    config: options.Config = None,
    ray: options.Ray = None,
    exclude: Exclude = "",
    categorical: Annotated[
        str, Option(help="Attributes whose numbers are categories.", metavar="A,B")
    ] = "",
    out: Annotated[
        Path | None, Option(help="Also a folder for the model and its report.", metavar="DIR")
    ] = None,
) -> None:
    """Train a ranker for each scene, test it against the rule, and add it to the repository."""
    from shunlu.api.ranking import train_rankers

    scenes, left_out, categories = (
        options.names(each) for each in (",".join(scene or []), exclude, categorical)
    )
    train_rankers(
        logs,
        scenes=scenes,
        ranker=ranker,
        exclude=left_out,
        categorical=categories,
        models=models,
        out=out,
        promote=promote,
        complete=complete,
        seed=seed,
        config=config,
        ray=ray,
    )


@app.command()
@option_groups
def compare(
    data: Annotated[
        Path, Argument(help="A folder of logs, or a table of groups, labels and features.")
    ],
    out: Annotated[Path | None, Option(help="Also write a report.", metavar="FILE.html")] = None,
    ranker: Annotated[
        list[str] | None, Option(help="Default: all that are installed.", metavar="NAME")
    ] = None,
    scene: Scene = "one_off",
    models: Annotated[
        Path | None,
        Option(
            help="Use the profiles promoted here. Default: habits from the logs.", metavar="DIR"
        ),
    ] = None,
    complete: options.Complete = False,
    config: options.Config = None,
    exclude: Exclude = "",
    group: Annotated[
        str,
        Option(
            help="The id of the rows that are ranked together.",
            metavar="COL",
            rich_help_panel=_TABLE,
        ),
    ] = "group",
    label: Annotated[
        str, Option(help="The relevance grade, from 0.", metavar="COL", rich_help_panel=_TABLE)
    ] = "label",
    features: Annotated[
        str, Option(help="Default: all other columns.", metavar="A,B", rich_help_panel=_TABLE)
    ] = "",
    categorical: Annotated[
        str,
        Option(help="Numeric columns that are categories.", metavar="A,B", rich_help_panel=_TABLE),
    ] = "",
    time: Annotated[
        str | None, Option(help="The time to split by.", metavar="COL", rich_help_panel=_TABLE)
    ] = None,
    position: Annotated[
        str | None,
        Option(
            help="The position at which a row was shown.", metavar="COL", rich_help_panel=_TABLE
        ),
    ] = None,
    test: Annotated[
        Path | None, Option(help="The rows to test on.", metavar="FILE", rich_help_panel=_TABLE)
    ] = None,
    *,
    read: ReadFlags,
) -> None:
    """Train every ranker on earlier requests, and compare them on later ones."""
    from shunlu.api.ranking import compare_rankers

    compare_rankers(
        data,
        rankers=ranker or (),
        scene=scene,
        models=models,
        complete=complete,
        config=config,
        group=group,
        label=label,
        features=options.names(features),
        categorical=options.names(categorical),
        exclude=options.names(exclude),
        time=time,
        position=position,
        test=test,
        out=out,
        **read.keywords(),
    )
