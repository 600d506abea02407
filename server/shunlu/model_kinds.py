"""Every kind of model that the server takes: its loader, and the command that trains it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from shunlu.errors import InvalidInput
from shunlu.eta import model as eta
from shunlu.incentives.coupons import dictionary as coupons
from shunlu.incentives.coupons import live_campaigns
from shunlu.incentives.subsidy import dictionary as subsidy
from shunlu.matching.ranking import learned
from shunlu.models.config import reading_arrays
from shunlu.models.live import LiveModels, ModelSnapshot
from shunlu.models.registry import ModelRegistry
from shunlu.models.repository import RANKER, Repository, Version
from shunlu.safety.chat.model import CHAT, ChatModel
from shunlu.safety.disputes.responsibility import RESPONSIBILITY, DisputeModel
from shunlu.safety.risk.model import RISK, RiskModel
from shunlu.safety.watch.deviation import DEVIATION, DeviationModel
from shunlu.travel import model as travel


class _Kind(NamedTuple):
    prepare: Callable[[Version], object]
    command: str


_KINDS = {
    coupons.KIND: _Kind(coupons.CouponDictionary, "coupons plan"),
    subsidy.KIND: _Kind(subsidy.Dictionary.of, "subsidy plan"),
    RISK: _Kind(RiskModel, "safety train risk"),
    RESPONSIBILITY: _Kind(DisputeModel, "safety train responsibility"),
    DEVIATION: _Kind(DeviationModel, "safety train deviation"),
    CHAT: _Kind(ChatModel, "safety train chat"),
    eta.KIND: _Kind(eta.EtaModel, "eta train"),
    travel.KIND: _Kind(travel.load_model, "travel train"),
}


def model_registry(folder: Path) -> ModelRegistry:
    repository = Repository(folder)
    return ModelRegistry(
        repository,
        partial(_prepare, repository),
        partial(live_campaigns.succession, repository),
        partial(live_campaigns.details, repository),
    )


def live_models(repository: Repository) -> LiveModels:
    return LiveModels(repository, partial(_prepare, repository))


def kind_names() -> set[str]:
    """Returns the names that no ranker may take, as each belongs to another kind of model."""
    return {*learned.preparers(Repository(Path())), *_KINDS} - {RANKER}


def untrained(loaded: ModelSnapshot) -> dict[str, str]:
    """Maps each model that has no promoted version to the command that trains it."""
    commands = {"one_off": "rank train"} | {name: kind.command for name, kind in _KINDS.items()}
    return {
        name: f"shunlu {command} … --models DIR --promote"
        for name, command in commands.items()
        if name not in loaded.serving
    }


def _prepare(repository: Repository, version: Version) -> object:
    """Loads a version for serving. A ranker has any free name, and others that of their kind."""
    by_kind = {**learned.preparers(repository), **{n: kind.prepare for n, kind in _KINDS.items()}}
    kind = version.manifest.kind
    if kind != (version.name if version.name in by_kind else RANKER):
        raise InvalidInput(
            "BAD_MODEL", f"{version} is of the kind {kind!r}, which has no use there."
        )
    try:
        with reading_arrays(version):
            return by_kind[kind](version)
    except InvalidInput as error:
        if error.reason == "BAD_MODEL":
            raise
        raise InvalidInput("BAD_MODEL", f"{version} is not usable. {error}") from error
