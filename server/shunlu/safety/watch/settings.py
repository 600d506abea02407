"""docs/watch.md explains each setting."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from shunlu.config import Section


class WatchSettings(Section):
    deviation_score_s: PositiveFloat = 275
    stand_s: PositiveFloat = 420
    stand_in_jam_s: PositiveFloat = 720
    stand_radius_m: PositiveFloat = 60
    stop_radius_m: PositiveFloat = 150
    apart_m: PositiveFloat = 300
    apart_s: NonNegativeFloat = 60
    lost_signal_s: float = Field(default=180, gt=0, le=86_400)
    patience_s: NonNegativeFloat = 10
    expire_after_s: PositiveFloat = 7200
    keep_traces_days: NonNegativeFloat = 30
    trace_tolerance_m: NonNegativeFloat = 15
    max_trips: PositiveInt = 200_000
