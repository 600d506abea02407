"""The command `shunlu models import`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from shunlu.cli.destination import DestinationFlags
from shunlu.cli.option_groups import option_groups
from shunlu.cli.options import SceneName, names
from shunlu.cli.read_flags import PlaceReadFlags

_RANKER, _UPLIFT = "A ranker", "An uplift model"


@dataclass(frozen=True)
class RankerFlags:
    scene: Annotated[
        Literal[SceneName, "rider_side"] | None,
        Option(help="Default: NAME if it is a scene, or else one_off.", rich_help_panel=_RANKER),
    ] = None
    logs: Annotated[
        Path | None,
        Option(help="Distil the coarse ranker on these.", metavar="DIR", rich_help_panel=_RANKER),
    ] = None
    roads: Annotated[
        Path | None,
        Option(help="Or on matches sampled on these.", metavar="DIR", rich_help_panel=_RANKER),
    ] = None
    config: Annotated[
        Path | None,
        Option(help="The server's settings, in TOML.", metavar="FILE", rich_help_panel=_RANKER),
    ] = None


@dataclass(frozen=True)
class UpliftFlags:
    treatment: Annotated[
        str,
        Option(
            help="The feature that holds the arm, or a flag for each arm. Default: one called "
            "treatment, treated or arm. With none, the score is the uplift itself.",
            metavar="A,B",
            rich_help_panel=_UPLIFT,
        ),
    ] = ""
    control: Annotated[
        str | None,
        Option(
            help="Its value for no treatment. Default: 0, none or control.",
            metavar="VALUE",
            rich_help_panel=_UPLIFT,
        ),
    ] = None
    arms: Annotated[
        str,
        Option(
            help="Its other values, each as VALUE or NAME=VALUE. Default: all that are known.",
            metavar="A,B",
            rich_help_panel=_UPLIFT,
        ),
    ] = ""
    baseline: Annotated[
        float | None,
        Option(
            help="The mean outcome under control, if the score is the uplift itself.",
            metavar="RATE",
            rich_help_panel=_UPLIFT,
        ),
    ] = None
    outcome: Annotated[
        str | None,
        Option(help="What to call the outcome.", metavar="NAME", rich_help_panel=_UPLIFT),
    ] = None
    outcome_type: Annotated[
        Literal["probability", "amount"] | None,
        Option(help="Default: told from the scores.", rich_help_panel=_UPLIFT),
    ] = None


@option_groups
def import_command(
    file: Annotated[Path, Argument(help="A model of LightGBM or XGBoost, or ONNX.")],
    name: Annotated[
        str, Option("--name", help="eta, uplift, or a ranker's, such as one_off.", metavar="NAME")
    ],
    to: DestinationFlags,
    ranker: RankerFlags,
    uplift: UpliftFlags,
    read: PlaceReadFlags,
    features: Annotated[
        str, Option(help="Its inputs in order. Default: the model's own names.", metavar="A,B")
    ] = "",
    data: Annotated[
        Path | None,
        Option(
            help="Its training table, or a sample. For eta, later deliveries to calibrate on.",
            metavar="FILE",
        ),
    ] = None,
) -> None:
    """Convert your own model, check it against the original, and add it to the repository."""
    from shunlu.api.importing import import_model

    import_model(
        file,
        name=name,
        features=names(features),
        data=data,
        out=to.out,
        models=to.models,
        promote=to.promote,
        **vars(ranker),
        **vars(uplift),
        **read.keywords(),
    )
