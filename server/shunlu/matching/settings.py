"""Defines the settings of matching, which docs/settings.md explains."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from shunlu.config import Section
from shunlu.matching.items import Order, Scene, Trip
from shunlu.matching.ranking.settings import NearbyQuotas, RankingSettings, ShortlistSize
from shunlu.roads.network import DEFAULT_SNAP_RADIUS_M

ORDER_WINDOW_S = 15 * 60
RIDER_SIDE = "rider_side"


class SceneSettings(RankingSettings):
    window_s: NonNegativeFloat = 15 * 60
    max_wait_s: NonNegativeFloat = 300
    detour_share: NonNegativeFloat = 1 / 3
    min_detour_s: NonNegativeFloat = 300
    max_approach_s: NonNegativeFloat = 600
    extra_ride_share: NonNegativeFloat = 0.7
    extra_ride_base_s: NonNegativeFloat = 120
    min_ride_m: NonNegativeFloat = 0
    max_ride_m: PositiveFloat = 20_000_000

    @model_validator(mode="after")
    def _band_is_in_order(self) -> "SceneSettings":
        if self.min_ride_m > self.max_ride_m:
            raise ValueError("min_ride_m is above max_ride_m")
        return self


class RegularSettings(SceneSettings):
    detour_share: NonNegativeFloat = 1 / 4
    max_wait_s: NonNegativeFloat = 180


class NearbySettings(SceneSettings):
    rule: Literal["on_the_way", "nearest"] = "nearest"
    shortlist_size: ShortlistSize = 100
    short: NearbyQuotas = NearbyQuotas()
    max_ride_m: PositiveFloat = 50_000


class CrossCitySettings(SceneSettings):
    window_s: NonNegativeFloat = 2 * 3600
    max_wait_s: NonNegativeFloat = 900
    detour_share: NonNegativeFloat = 1 / 5
    min_detour_s: NonNegativeFloat = 900
    extra_ride_share: NonNegativeFloat = 0.3
    extra_ride_base_s: NonNegativeFloat = 900
    min_ride_m: NonNegativeFloat = 20_000


class EstimateSettings(Section):
    speed_kmh: float = Field(default=22.5, ge=1, le=200)
    off_route: float = Field(default=1.75, ge=0.1, le=10)
    cut_across: float = Field(default=1.25, ge=1, le=10)
    circuity: float = Field(default=1.4, ge=1, le=10)


class MatchingSettings(Section):
    snap_radius_m: float = Field(default=DEFAULT_SNAP_RADIUS_M, gt=0, le=10_000)
    dwell_s: float = Field(default=60, ge=0, le=3600)
    walk_speed_mps: float = Field(default=1.25, ge=0.1, le=10)
    walk_weight_s_per_m: float = Field(default=0.24, ge=0, le=100)
    max_pickup_shift_s: NonNegativeFloat = 300
    max_silence_s: PositiveFloat = 300
    live_horizon_s: float = Field(default=3600, ge=0, le=6 * 3600)
    route_tolerance_m: NonNegativeFloat = 5
    days_ahead: int = Field(default=7, ge=1, le=31)
    max_orders: PositiveInt = 2_000_000
    max_trips: PositiveInt = 1_000_000
    price_step_minor: PositiveInt = 500
    one_off: SceneSettings = SceneSettings()
    regular: RegularSettings = RegularSettings()
    nearby: NearbySettings = NearbySettings()
    cross_city: CrossCitySettings = CrossCitySettings()
    rider_side: RankingSettings = RankingSettings()
    without_map: EstimateSettings = EstimateSettings()

    def of(self, scene: Scene) -> SceneSettings:
        settings: SceneSettings = getattr(self, scene.value)
        return settings

    def ranking(self) -> dict[str, RankingSettings]:
        """Returns the ranking settings of each scene, and of the rider's side."""
        return {scene.value: self.of(scene) for scene in Scene} | {RIDER_SIDE: self.rider_side}


def topic_of(scene: str) -> str:
    """Returns the kind of item that a scene lists."""
    return Trip.KIND if scene == RIDER_SIDE else Order.KIND
