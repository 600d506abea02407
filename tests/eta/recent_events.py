"""Delivery events from shortly before NOW_S."""

from math import nan

from shunlu.eta.cells import area_of
from shunlu.eta.features import OrderFeatures
from shunlu.eta.realtime import FEATURES, DeliveryEvent, GroupKeys
from tests.eta.known_deliveries import HERE, START_S

NOW_S = START_S + 3600


WHERE = GroupKeys(area_of(HERE), "", "m")


def placed(id, ago_s, merchant="m", place=HERE):
    return DeliveryEvent("placed", NOW_S - ago_s, id, merchant_id=merchant, place=place)


def then(kind, id, ago_s, courier=""):
    return DeliveryEvent(kind, NOW_S - ago_s, id, courier)


def duty(kind, courier, ago_s, place=HERE):
    return DeliveryEvent(kind, NOW_S - ago_s, courier_id=courier, place=place)


def read(features, id="", now_s=NOW_S):
    return dict(zip(FEATURES, features.read([id], [WHERE], now_s)[0], strict=True))


def row_of(order, keys=WHERE):
    """A replay reads only a row's order and keys."""
    return OrderFeatures(order, [], keys, False, nan, nan, nan)
