"""POST /predict/, which existing courier backends call: each order's wait at its merchant."""

import codecs
import math
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from enum import IntEnum
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import msgspec

from shunlu.errors import InvalidInput, ShunluError, Unsupported, attempt
from shunlu.eta.estimator import Estimator
from shunlu.eta.features import ATTRIBUTE_PREFIX
from shunlu.eta.model import DeliveryEstimate
from shunlu.eta.orders import NO_ATTRIBUTES, RANGES, DeliveryOrder, checked
from shunlu.features.attributes import MAX_ATTRIBUTES, Attributes, checked_attributes
from shunlu.limits import MAX_ID_BYTES, check_at_most, check_id
from shunlu.models.monitor import NO_FAULTS, InputFaults
from shunlu.rpc.runtime.decoding import MAX_MESSAGES
from shunlu.rpc.runtime.dispatch import Call
from shunlu.tables.times import parse_time

Value = TypeVar("Value")
# Values stay unread until they are needed, so a fault in one order is that order's alone.
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_FIELDS = "user_id", "city_id", "publish_time", "goods_type", "distance"


class CallCode(IntEnum):
    OK = 200
    NOT_JSON = 300
    BAD_ORDERS = 301
    BAD_DEFAULT_VALUE = 302
    TOO_LARGE = 303
    FAULT = 400
    UNAUTHENTICATED = 401


class OrderCode(IntEnum):
    OK = 200
    NEW_MERCHANT = 201
    MISSING_FIELD = 300
    BAD_FIELD = 301


def body_of(code: CallCode, message: str, answers: dict[str, Any] | None = None) -> bytes:
    return msgspec.json.encode({"code": code, "msg": message, "ret": answers or {}})


def predict(estimator: Estimator, body: bytes, call: Call) -> bytes:
    """Raises InvalidInput with the name of a CallCode as its reason, or any other fault."""
    sent, default_s = _request(body.removeprefix(codecs.BOM_UTF8))
    check_at_most(len(sent), estimator.settings.max_orders, "items", "orders")
    model = estimator.model()
    if model.wait_at is None:
        message = f"{model.name} has no wait of its own: it needs arrived_at and picked_up_at."
        raise Unsupported("NO_WAIT", message)
    orders = [attempt(_order, id, raw, model.zone) for id, raw in sent.items()]
    estimates = estimator.predict(model, orders, call.now_s)
    answers = [_answer(each, model.wait_at, default_s, call) for each in estimates]
    return body_of(CallCode.OK, "ok", dict(zip(sent, answers, strict=True)))


def _request(body: bytes) -> tuple[dict[str, msgspec.Raw], float]:
    # This limit comes before decoding, which makes an object of every member.
    check_at_most(body.count(b","), MAX_MESSAGES, "commas between values", "body")
    try:
        fields = _members(msgspec.json.decode(body, type=msgspec.Raw)) or {}
        body.decode()
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InvalidInput(
            CallCode.NOT_JSON.name, f"the body is not JSON in UTF-8: {error}"
        ) from error
    if (orders := _members(fields.get("orders", b"null"))) is None:
        message = "is missing, or is not an object of orders by their ids."
        raise InvalidInput(CallCode.BAD_ORDERS.name, message, "orders")
    default_s = attempt(_field, fields, "default_value", _non_negative)
    if isinstance(default_s, InvalidInput):
        raise InvalidInput(CallCode.BAD_DEFAULT_VALUE.name, str(default_s))
    return orders, default_s


def _order(id: str, raw: msgspec.Raw, zone: ZoneInfo) -> DeliveryOrder:
    if (fields := _members(raw)) is None:
        raise InvalidInput("BAD_VALUE", "the order is not an object.")
    if missing := [name for name in _FIELDS if bytes(fields.get(name, b"null")) == b"null"]:
        raise InvalidInput("MISSING_VALUE", "is missing.", ", ".join(missing))
    merchant_id, distance_m = (
        _field(fields, "user_id", _text),
        _field(fields, "distance", _non_negative),
    )
    check_id(merchant_id, "user_id")
    check_at_most(distance_m, RANGES["courier_distance_m"][1], "metres", "distance")
    order = DeliveryOrder(
        id,
        merchant_id,
        _field(fields, "publish_time", lambda value: _time_s(value, zone)),
        city_id=_field(fields, "city_id", _text),
        goods_type=_field(fields, "goods_type", _text),
        courier_distance_m=distance_m,
        attributes=_attributes(fields["attributes"]) if "attributes" in fields else NO_ATTRIBUTES,
    )
    return checked(order)


def _attributes(raw: msgspec.Raw) -> Attributes:
    if (members := {} if bytes(raw) == b"null" else _members(raw)) is None:
        raise InvalidInput("BAD_VALUE", "is not an object.", "attributes")
    check_at_most(len(members), MAX_ATTRIBUTES, "entries", "attributes")
    fields = {f"attributes[{key[:MAX_ID_BYTES]}]": value for key, value in members.items()}
    texts = {
        key: _field(fields, f"attributes[{key[:MAX_ID_BYTES]}]", _attribute) for key in members
    }
    return checked_attributes(texts, "attributes")


def _answer(
    found: DeliveryEstimate | ShunluError, wait_at: int, default_s: float, call: Call
) -> dict[str, Any]:
    if isinstance(found, ShunluError):
        call.rejections.append(found.reason)
        is_missing = found.reason == "MISSING_VALUE"
        code, message = OrderCode.MISSING_FIELD if is_missing else OrderCode.BAD_FIELD, str(found)
        wait_s = default_s
    elif found.is_new_merchant:
        call.fallbacks.append("NEW_MERCHANT")
        code, message, wait_s = OrderCode.NEW_MERCHANT, "unknown merchant: default_value", default_s
    else:
        # The request has no fields for the other inputs, so their absence is not reported.
        code, message = OrderCode.OK, "ok"
        if "NO_REAL_TIME" in found.fallbacks:
            call.fallbacks.append("NO_REAL_TIME")
            message = "ok, without real-time features"
        if found.faults is not NO_FAULTS:
            missing = tuple(n for n in found.faults.missing if n.startswith(ATTRIBUTE_PREFIX))
            faults = InputFaults(missing, found.faults.out_of_range)
            call.fallbacks += faults.reasons
            message += "".join(f", without {name}" for name in missing)
            message += "".join(f", with {name} out of range" for name in faults.out_of_range)
        wait_s = math.floor(10 * found.stages_s[wait_at]) / 10
    return {"code": code, "msg": message, "pickup_duration": wait_s}


def _members(raw: msgspec.Raw | bytes) -> dict[str, msgspec.Raw] | None:
    with suppress(msgspec.DecodeError):
        return _OBJECT.decode(raw)
    return None


def _field(fields: dict[str, msgspec.Raw], name: str, read: Callable[[object], Value]) -> Value:
    if name not in fields:
        raise InvalidInput("MISSING_VALUE", "is missing.", name)
    try:
        check_at_most(len(fields[name]), 8 * MAX_ID_BYTES, "bytes", name)
        return read(msgspec.json.decode(fields[name]))
    except (msgspec.DecodeError, OverflowError, RecursionError) as error:
        raise InvalidInput("BAD_VALUE", "is out of range.", name) from error
    except ValueError as error:
        raise InvalidInput("BAD_VALUE", f"{error}.", name) from error


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise ValueError("is neither text nor a whole number")
    return str(value).strip()


def _attribute(value: object) -> str:
    if isinstance(value, list | dict):
        raise ValueError("is neither text nor a number")
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return "" if value is None else str(value)


def _non_negative(value: object) -> float:
    with suppress(ValueError):
        is_number = isinstance(value, int | float | str) and not isinstance(value, bool)
        if is_number and 0 <= (amount := float(str(value))) < math.inf:
            return amount
    raise ValueError("is not a number of 0 or more")


def _time_s(value: object, zone: ZoneInfo) -> float:
    text = _text(value)
    with suppress(ValueError):
        # In the hour that a clock change repeats, this caller has no way to say which it means.
        if ":" in text and not (local := datetime.fromisoformat(text)).tzinfo:
            text = local.replace(tzinfo=zone).isoformat()
    if ":" not in text and not text.isdigit():
        raise ValueError("is not a date and time. Write it like 2026-03-02 12:05:00")
    return parse_time(text, zone, None)
