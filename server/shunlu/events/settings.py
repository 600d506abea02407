"""docs/settings.md explains each of these."""

from pathlib import Path

from pydantic import NonNegativeFloat, PositiveFloat

from shunlu.config import Section


class LogSettings(Section):
    folder: Path | None = None
    keep_days: PositiveFloat = 30
    max_gb: PositiveFloat = 20
    min_free_gb: NonNegativeFloat = 2
    write_every_s: PositiveFloat = 1
    remember_mb: PositiveFloat = 256
