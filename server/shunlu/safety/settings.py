"""docs/safety.md and docs/watch.md explain each setting."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from shunlu.config import Section

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, lt=1)]


class UsualRates(Section):
    cancellation: Rate = 0.08
    complaint: Rate = 0.02
    incident: Rate = 0.0005
    off_platform_deal: Rate = 0.02
    detour: Rate = 0.02


class RiskSettings(Section):
    usual: UsualRates = UsualRates()
    high_odds_ratio: float = Field(default=3, gt=1)
    apart_odds_ratio: float = Field(default=2, gt=1)
    apart_keep: Share = 0.3
    history_days: PositiveFloat = 180


class DisputeSettings(Section):
    near_m: PositiveFloat = 150
    wait_s: NonNegativeFloat = 300
    late_s: NonNegativeFloat = 600
    grace_s: NonNegativeFloat = 120
    notice_s: NonNegativeFloat = 3600
    sure_from: float = Field(default=0.8, gt=0.5, le=1)


class LabelSettings(Section):
    ask_alerted: Share = 0.5
    ask_quiet: Share = 0.02
    keep_days: PositiveFloat = 365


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


class SafetySettings(Section):
    risk: RiskSettings = RiskSettings()
    disputes: DisputeSettings = DisputeSettings()
    labels: LabelSettings = LabelSettings()
    watch: WatchSettings = WatchSettings()
