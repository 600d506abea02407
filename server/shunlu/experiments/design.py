"""An experiment, and the hash that assigns each unit to one of its A/B arms."""

import tomllib
from bisect import bisect
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Literal

import h3.api.basic_int as h3
import msgspec
from xxhash import xxh3_64_intdigest

from shunlu.errors import InvalidInput

Name = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z")]


class Arm(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Name
    weight: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 1
    settings: dict[str, Any] = {}


class Experiment(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """docs/experiments.md explains each field. The field names are the stored format."""

    name: Name
    arms: Annotated[tuple[Arm, ...], msgspec.Meta(min_length=2, max_length=16)]
    layer: Name = "default"
    scene: str = "one_off"
    unit: Literal["user", "switchback"] = "user"
    slot_s: Annotated[int, msgspec.Meta(ge=300, le=24 * 3600)] = 3600
    area_resolution: Annotated[int, msgspec.Meta(ge=0, le=7)] = 5
    share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1
    started_s: float = 0
    stopped_s: float | None = None

    def __post_init__(self) -> None:
        if len({arm.name for arm in self.arms}) < len(self.arms):
            raise ValueError("Two arms have the same name")

    def unit_of(self, user_id: str, cell: int, starts_s: float) -> str:
        """Returns the unit of randomisation, which is empty for a user with no id."""
        if self.unit == "user":
            return user_id
        area = h3.cell_to_parent(cell, self.area_resolution) if cell else 0
        return f"{area:x}/{int(starts_s // self.slot_s)}"

    def arm_of(self, unit: str) -> Arm | None:
        """Enrolment and the arm have separate hashes, so a ramp moves no unit between arms."""
        if not unit or _uniform(f"{self.name}/share/{unit}") >= self.share:
            return None
        bounds = list(accumulate(arm.weight for arm in self.arms))
        return self.arms[bisect(bounds[:-1], bounds[-1] * _uniform(f"{self.name}/arm/{unit}"))]


def _uniform(text: str) -> float:
    return (xxh3_64_intdigest(text.encode()) >> 11) / (1 << 53)


def experiment_of(fields: dict[str, Any], source: str) -> Experiment:
    try:
        return msgspec.convert(fields, Experiment)
    except msgspec.ValidationError as error:
        raise InvalidInput("BAD_EXPERIMENT", f"{str(error).replace('$.', '')}.", source) from error


def read_experiment(file: Path) -> Experiment:
    try:
        fields = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InvalidInput("BAD_EXPERIMENT", f"{file} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise InvalidInput("BAD_EXPERIMENT", f"{file} cannot be read: {error}") from error
    return experiment_of(fields, str(file))
