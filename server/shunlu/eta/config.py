"""What an ETA model's manifest stores."""

from enum import IntFlag, auto

import msgspec

from shunlu.eta.features import NO_EXTRAS
from shunlu.features.schema import Schema

KIND = "eta"
LAYOUT_VERSION = 1


class MissingInputs(IntFlag):
    """The model was trained with these inputs, and an order lacks them. The names are public."""

    NO_REAL_TIME = auto()
    NO_DISTANCE = auto()
    NO_COURIERS = auto()
    NO_ROAD_TIME = auto()
    NO_DUTY_EVENTS = auto()
    NEW_MERCHANT = auto()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(str(each.name) for each in self)


class ConformalQuantiles(msgspec.Struct, frozen=True):
    """A quantile is total + score × (total + `spread_weight` × spread), for the scores below."""

    spread_weight: float
    p50: float
    p90: float


NO_QUANTILES = ConformalQuantiles(0, 0, 0)


class Calibration(msgspec.Struct, frozen=True):
    missing: frozenset[str]
    """The quantiles are for orders that lack these: names of MissingInputs, and of inputs."""
    quantiles: ConformalQuantiles


class EtaModelConfig(msgspec.Struct, frozen=True, kw_only=True):
    """These are the manifest's parameters, so the field names are the stored format."""

    layout_version: int = LAYOUT_VERSION
    timezone: str
    milestones: list[int] = msgspec.field(name="moments")
    vocabulary: Schema = msgspec.field(name="words")
    """An imported model has all its features here."""
    extras: Schema = NO_EXTRAS
    is_imported: bool = False
    has_fixed_pickups: bool = False
    """Merchants stay where they are, so an order with no pickup lacks nothing."""
    detour_factor: float
    signals: frozenset[str]
    """The real-time features need recent events with these signals."""
    feature_groups: frozenset[str] = msgspec.field(name="learnt_from")
    has_attention: bool = msgspec.field(name="attends")
    learners: dict[str, str]
    calibrations: list[Calibration] = []
    """The hardest case comes first."""
    quantiles_by_flags: list[ConformalQuantiles] = msgspec.field(name="promises", default=[])
    """The first release stored these in place of `calibrations`. The index is the MissingInputs."""
    trained_until_s: float

    def all_calibrations(self) -> list[Calibration]:
        by_flags = reversed(list(enumerate(self.quantiles_by_flags)))
        earlier = (Calibration(frozenset(MissingInputs(bits).names), q) for bits, q in by_flags)
        return [*self.calibrations, *earlier]
