from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from shunlu.cli import options
from shunlu.cli.destination import DestinationFlags
from shunlu.cli.option_groups import option_groups
from shunlu.cli.read_flags import PlaceReadFlags, ReadFlags
from shunlu.cli.safety_scan import Calls, Chat, ChatModelFolder, Points, TripFlags
from shunlu.safety.chat.extra import DEFAULT_ENCODER

LabelsFile = Annotated[
    Path | None, Option(help="Tickets, or what `shunlu safety labels` wrote.", metavar="FILE")
]
SelfTraining = Annotated[
    bool, Option("--self-training", help="Also learn from confident positives with no label.")
]
TestShare = Annotated[
    float, Option(min=0.01, max=0.9, help="The share of latest rows to test on.", metavar="SHARE")
]


@option_groups
def train_risk(
    bookings: Annotated[Path, Argument(help="One row per booking, with its outcomes.")],
    to: DestinationFlags,
    read: PlaceReadFlags,
    labels: LabelsFile = None,
    complete: Annotated[
        bool, Option("--complete", help="What has no label did not happen.")
    ] = False,
    chat: Chat = None,
    calls: Calls = None,
    chat_model: ChatModelFolder = None,
    features: Annotated[
        str | None,
        Option(help="Your own columns to use. Default: all but ids and times.", metavar="A,B"),
    ] = None,
    categorical: Annotated[str, Option(help="Numeric columns of categories.", metavar="A,B")] = "",
    self_training: SelfTraining = False,
    test_share: TestShare = 0.25,
) -> None:
    """Learn the probabilities of a cancellation, complaint, incident, deal and detour."""
    from shunlu.api import safety

    safety.train_risk(
        bookings,
        labels=labels,
        complete=complete,
        chat=chat,
        calls=calls,
        chat_model=chat_model,
        features=features,
        categorical=categorical,
        self_training=self_training,
        test_share=test_share,
        out=to.out,
        models=to.models,
        promote=to.promote,
        **read.keywords(),
    )


@option_groups
def train_responsibility(
    cases: Annotated[Path, Argument(help="One row per cancellation or dispute, with its verdict.")],
    to: DestinationFlags,
    read: PlaceReadFlags,
    positions: Annotated[
        Path | None, Option(help="trip_id, time, lat, lng, party.", metavar="FILE")
    ] = None,
    labels: LabelsFile = None,
    chat: Chat = None,
    calls: Calls = None,
    chat_model: ChatModelFolder = None,
    self_training: SelfTraining = False,
    test_share: TestShare = 0.25,
    config: options.Config = None,
) -> None:
    """Learn who is responsible for a cancellation or a dispute."""
    from shunlu.api import safety

    safety.train_responsibility(
        cases,
        positions=positions,
        labels=labels,
        chat=chat,
        calls=calls,
        chat_model=chat_model,
        self_training=self_training,
        test_share=test_share,
        config=config,
        out=to.out,
        models=to.models,
        promote=to.promote,
        **read.keywords(),
    )


@option_groups
def train_deviation(
    points: Points,
    labels: Annotated[
        Path, Option(help="trip_id, outcome, happened, and perhaps source.", metavar="FILE")
    ],
    flags: TripFlags,
    to: DestinationFlags,
    read: PlaceReadFlags,
    generation: Annotated[
        Literal["trees", "network"], Option(help="LightGBM, or the sequence network.")
    ] = "trees",
    self_training: SelfTraining = False,
    alert_rate: Annotated[
        float | None,
        Option(min=1e-6, max=1, help="The share of trips to alert on. Default: the rules' share."),
    ] = None,
) -> None:
    """Learn to detect route deviations from GPS traces and labels."""
    from shunlu.api import safety

    safety.train_deviation(
        points,
        labels=labels,
        **asdict(flags),
        generation=generation,
        self_training=self_training,
        alert_rate=alert_rate,
        out=to.out,
        models=to.models,
        promote=to.promote,
        **read.keywords(),
    )


@option_groups
def train_chat(
    messages: Annotated[
        Path | None, Argument(help="text, cues. Default: the shipped examples alone.")
    ] = None,
    *,
    to: DestinationFlags,
    read: ReadFlags,
    encoder: Annotated[
        str,
        Option(help="On the Hugging Face Hub, or a folder.", metavar="NAME_OR_FOLDER"),
    ] = DEFAULT_ENCODER,
) -> None:
    """Learn to read chat for distress, paying outside the app, cancelling and fetching others."""
    from shunlu.api import safety

    safety.train_chat(
        messages,
        encoder=encoder,
        out=to.out,
        models=to.models,
        promote=to.promote,
        **read.keywords(),
    )
