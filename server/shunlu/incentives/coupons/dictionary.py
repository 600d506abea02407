from collections.abc import Callable, Mapping

from shunlu.models.repository import Version

COUPON_PREPARERS: Mapping[str, Callable[[Version], object]] = {}
