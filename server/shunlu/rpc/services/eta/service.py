from collections.abc import Sequence
from math import nan

from prometheus_client import Gauge

from shunlu.app import App
from shunlu.errors import InvalidInput, ShunluError, attempt
from shunlu.eta.orders import (
    MAX_COURIERS,
    NO_ATTRIBUTES,
    Courier,
    DeliveryOrder,
    checked,
    checked_courier,
)
from shunlu.eta.realtime import DeliveryEvent
from shunlu.features.attributes import checked_attributes
from shunlu.limits import check_at_most
from shunlu.models.monitor import NO_FAULTS
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors, leave_event_loop
from shunlu.rpc.runtime.metrics import Metrics
from shunlu.rpc.services.batches import applied, echoed_id, stale, write_batch
from shunlu.rpc.services.converters import parse_place, seconds
from shunlu.v1 import eta_pb2 as pb

_KINDS = {
    number: name.removeprefix("KIND_").lower()
    for name, number in pb.DeliveryEvent.Kind.items()
    if number
}


class EtaService:
    def __init__(self, app: App, metrics: Metrics) -> None:
        self._estimator = app.estimator
        self._datum = app.settings.datum
        Gauge(
            "shunlu_eta_tracked", "Orders and couriers in memory.", registry=metrics.registry
        ).set_function(lambda: len(app.estimator.events.features))

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {
            "PredictDeliveries": Method(self.predict, executors.answers),
            "RecordDeliveryEvents": Method(self.record, executors.writes),
        }

    def predict(
        self, request: pb.PredictDeliveriesRequest, call: Call
    ) -> pb.PredictDeliveriesResponse:
        if explain := request.explain:
            leave_event_loop()
        sent = request.orders[:]
        check_at_most(len(sent), self._estimator.settings.max_orders, "items", "orders")
        model = self._estimator.model()
        orders = [attempt(self._order, each, call.now_s) for each in sent]
        call.stopwatch.lap("parse")
        estimates = self._estimator.predict(model, orders, call.now_s, explain=explain)
        call.stopwatch.lap("model")
        reply = pb.PredictDeliveriesResponse(stages=model.stages, model=model.name)
        add = reply.estimates.add
        for order, found in zip(sent, estimates, strict=True):
            if isinstance(found, ShunluError):
                call.rejections.append(found.reason)
                add(order_id=echoed_id(order.order_id), reason=found.reason, message=str(found))
                continue
            call.fallbacks += found.fallbacks
            estimate = add(
                order_id=order.order_id,
                stage_s=found.stages_s,
                total_s=found.total_s,
                total_p50_s=found.total_p50_s,
                total_p90_s=found.total_p90_s,
                spread_s=found.spread_s,
                new_merchant=found.is_new_merchant,
                fallbacks=found.fallbacks,
            )
            if found.faults is not NO_FAULTS:
                estimate.missing_features.extend(found.faults.missing)
                estimate.out_of_range_features.extend(found.faults.out_of_range)
            for part in found.contributions:
                estimate.contributions.add(**part._asdict())
        return reply

    def record(
        self, request: pb.RecordDeliveryEventsRequest, call: Call
    ) -> pb.RecordDeliveryEventsResponse:
        results = write_batch(
            call,
            request.events,
            "events",
            parse=lambda sent: self._event(sent, call.now_s),
            apply=self._estimator.events.record,
            id_of=lambda sent: sent.order_id or sent.courier_id,
            result_of=lambda id, is_new: applied(id) if is_new else stale(id),
        )
        return pb.RecordDeliveryEventsResponse(results=results)

    def _order(self, sent: pb.Delivery, now_s: float) -> DeliveryOrder:
        has = sent.HasField
        order = DeliveryOrder(
            sent.order_id,
            sent.merchant_id,
            seconds(sent.placed_at, "placed_at") if has("placed_at") else now_s,
            parse_place(sent.pickup, self._datum, "pickup") if has("pickup") else None,
            parse_place(sent.dropoff, self._datum, "dropoff") if has("dropoff") else None,
            sent.customer_id,
            sent.city_id,
            sent.goods_type,
            sent.weather,
            sent.distance_m if has("distance_m") else nan,
            sent.courier_distance_m if has("courier_distance_m") else nan,
            sent.price if has("price") else nan,
            sent.floor if has("floor") else nan,
            sent.has_lift if has("has_lift") else nan,
            sent.temperature_c if has("temperature_c") else nan,
            sent.precipitation_mm if has("precipitation_mm") else nan,
            _couriers(sent.couriers) if sent.couriers else (),
            seconds(sent.promised_at, "promised_at") if has("promised_at") else nan,
            checked_attributes(own, "attributes") if (own := sent.attributes) else NO_ATTRIBUTES,
        )
        return checked(order)

    def _event(self, sent: pb.DeliveryEvent, now_s: float) -> DeliveryEvent:
        if sent.kind not in _KINDS:
            raise InvalidInput("BAD_VALUE", "is unset, or unknown.", "kind")
        return DeliveryEvent(
            _KINDS[sent.kind],
            seconds(sent.time, "time") if sent.HasField("time") else now_s,
            sent.order_id,
            sent.courier_id,
            sent.merchant_id,
            sent.city_id,
            parse_place(sent.place, self._datum, "place") if sent.HasField("place") else None,
        )


def _couriers(sent: Sequence[pb.CandidateCourier]) -> tuple[Courier, ...]:
    check_at_most(len(sent), MAX_COURIERS, "items", "couriers")
    return tuple([checked_courier(c.distance_m, c.orders_in_hand, c.familiarity) for c in sent[:]])
