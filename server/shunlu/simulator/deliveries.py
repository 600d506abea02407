"""Simulated deliveries in the simulated city, with candidate couriers and a handover.

Kitchens queue, have slow days and slow dishes. Rain brings orders and slows couriers. How many
couriers turn up changes from day to day. No model is told of the slow days or the turnout.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from shunlu.eta.cells import area_of
from shunlu.eta.features import straight_line_m
from shunlu.eta.orders import DeliveryOrder
from shunlu.eta.realtime import ON_DUTY, DeliveryEvent
from shunlu.eta.replay import Delivery
from shunlu.geo import Place
from shunlu.simulator.city import CENTRE
from shunlu.simulator.couriers import SimulatedCourier, first_to_accept, local_knowledge, offers
from shunlu.units import DAY_S
from shunlu.zones import time_zone

ZONE = time_zone("Asia/Shanghai")
FIRST_DAY_S = datetime(2024, 1, 1, tzinfo=ZONE).timestamp()
CITY_ID = "1"
_CENTRE = Place(lat=CENTRE[0], lng=CENTRE[1])
# Each type of goods has its seconds to prepare, and its usual price.
GOODS = {"meal": (780, 40), "drinks": (420, 20), "groceries": (600, 70), "flowers": (1000, 150)}
HALF_WIDTH_M, DETOUR_FACTOR = 3000, 1.35
HEARTBEAT_S = 480
ORDERS_PER_MERCHANT, ORDERS_PER_COURIER = 12, 7


@dataclass
class Merchant:
    id: str
    place: Place
    goods: list[str]
    slowness: float
    slowness_today: float = 1.0
    ready_s: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Customer:
    id: str
    floor: int
    has_lift: bool


class DeliveryTown:
    def __init__(self, orders_per_day: int, seed: int) -> None:
        self._random = random = np.random.default_rng(seed)
        self._orders_per_day = orders_per_day
        self._merchants = [
            Merchant(
                f"m{n}",
                self._near(_CENTRE, 1300),
                random.choice(list(GOODS), 2, p=[0.5, 0.25, 0.2, 0.05]).tolist(),
                random.lognormal(0, 0.3),
            )
            for n in range(max(3, orders_per_day // ORDERS_PER_MERCHANT))
        ]
        popularity = random.lognormal(0, 1, len(self._merchants))
        self._popularity = popularity / popularity.sum()
        floors = random.geometric(0.15, 5 * orders_per_day).clip(max=30).tolist()
        self._customers = [
            Customer(f"c{n}", floor, floor > 7 or random.random() < 0.4)
            for n, floor in enumerate(floors)
        ]
        self._couriers = [
            SimulatedCourier(f"r{n}", random.uniform(4, 6.5), self._near(_CENTRE, 1500))
            for n in range(max(4, orders_per_day // ORDERS_PER_COURIER))
        ]
        self.deliveries: list[Delivery] = []
        self.duty: list[DeliveryEvent] = []

    def simulate_day(self, day: int) -> None:
        random, midnight_s = self._random, FIRST_DAY_S + DAY_S * day
        is_wet, turnout = random.random() < 0.25, random.uniform(0.65, 1)
        for courier in self._couriers:
            start_s = midnight_s + 3600 * random.choice([8, 10, 11, 14]) + random.uniform(0, 600)
            courier.shift_start_s = start_s if random.random() < turnout else math.inf
        for merchant in self._merchants:
            merchant.slowness_today = merchant.slowness * random.lognormal(0, 0.25)
        count = random.poisson(self._orders_per_day * (1 + 0.2 * is_wet + 0.15 * (day % 7 > 4)))
        peaks = random.choice([12, 18.3, 15], count, p=[0.35, 0.3, 0.35])
        hours = random.normal(peaks, np.where(peaks == 15, 3, 0.9))
        beat_s = midnight_s
        for hour in np.sort(hours[(hours > 8.5) & (hours < 21.5)]).tolist():
            now_s = float(round(midnight_s + 3600 * hour))
            while beat_s < now_s:
                self.duty += self._heartbeats(beat_s)
                beat_s += HEARTBEAT_S
            self.deliveries.append(self._deliver(now_s, is_wet))

    def _heartbeats(self, now_s: float) -> Iterator[DeliveryEvent]:
        for courier in self._couriers:
            if courier.is_on_duty(now_s):
                yield DeliveryEvent(
                    ON_DUTY, now_s, courier_id=courier.id, city_id=CITY_ID, place=courier.place
                )

    def _deliver(self, now_s: float, is_wet: bool) -> Delivery:
        random = self._random
        merchant = self._merchants[random.choice(len(self._merchants), p=self._popularity)]
        customer = self._customers[random.integers(len(self._customers))]
        goods, size = merchant.goods[random.random() < 0.3], random.lognormal(0, 0.4)
        pickup, dropoff = merchant.place, self._near(merchant.place, 1100)
        offered = offers(self._couriers, pickup, now_s)
        order = DeliveryOrder(
            f"o{len(self.deliveries)}",
            merchant.id,
            now_s,
            pickup,
            dropoff,
            customer.id,
            CITY_ID,
            goods,
            "rain" if is_wet else "dry",
            distance_m=round(DETOUR_FACTOR * straight_line_m(pickup, dropoff)),
            price=round(GOODS[goods][1] * size, 1),
            floor=customer.floor,
            has_lift=customer.has_lift,
            couriers=tuple(candidate for candidate, _ in offered),
        )
        # With nobody near, a dispatcher finds someone in the end.
        delay_s, courier = first_to_accept(offered, random) or (
            random.uniform(600, 1200),
            min(self._couriers, key=lambda courier: courier.as_candidate(pickup, now_s)),
        )
        candidate = courier.as_candidate(pickup, now_s)
        pace_s_m = (1 + 0.2 * is_wet) / courier.speed_mps

        def noisy(seconds: float, sigma: float = 0.2) -> float:
            return seconds * random.lognormal(0, sigma)

        merchant.ready_s = [ready_s for ready_s in merchant.ready_s if ready_s > now_s]
        cooking_s = GOODS[goods][0] * merchant.slowness_today * size**0.3
        merchant.ready_s.append(now_s + noisy(cooking_s * (1 + 0.05 * len(merchant.ready_s[:20]))))
        accepted_s = now_s + 5 + min(delay_s, 1800)
        finding_s = noisy(150 * (1 - 0.7 * local_knowledge(candidate)))
        approach_s = noisy(DETOUR_FACTOR * candidate.distance_m * pace_s_m) + finding_s
        arrived_s = max([accepted_s, *courier.ends_s]) + approach_s
        picked_up_s = max(arrived_s, merchant.ready_s[-1]) + noisy(50, 0.4)
        reached_s = picked_up_s + noisy(60 + order.distance_m * pace_s_m)
        climb_s = 70 + 4 * customer.floor if customer.has_lift else 28 * customer.floor
        delivered_s = reached_s + noisy(60 + climb_s, 0.3)
        courier.ends_s.append(delivered_s)
        courier.pickups[area_of(pickup)] += 1
        courier.place = dropoff
        times_s = now_s, accepted_s, arrived_s, picked_up_s, reached_s, delivered_s
        return Delivery(order, tuple(float(round(each)) for each in times_s), courier.id)

    def _near(self, place: Place, sigma_m: float) -> Place:
        north, east = self._random.normal(0, sigma_m / 111_195, 2).tolist()
        half_width_deg = HALF_WIDTH_M / 111_195
        lat = min(max(place.lat + north, CENTRE[0] - half_width_deg), CENTRE[0] + half_width_deg)
        lng = min(max(place.lng + east, CENTRE[1] - half_width_deg), CENTRE[1] + half_width_deg)
        return Place(round(lat, 6), round(lng, 6))


def simulate_deliveries(days: int, orders_per_day: int, seed: int = 0) -> DeliveryTown:
    town = DeliveryTown(orders_per_day, seed)
    for day in range(days):
        town.simulate_day(day)
    return town
