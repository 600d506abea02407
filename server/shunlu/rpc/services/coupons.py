from shunlu.app import App
from shunlu.incentives.coupons.dictionary import KIND, CouponDictionary, NoCoupon
from shunlu.limits import MAX_BATCH, check_at_most
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.v1 import coupons_pb2 as pb

_REASONS = {
    NoCoupon.NOT_CHOSEN: pb.UserCoupon.REASON_NOT_CHOSEN,
    NoCoupon.UNKNOWN_USER: pb.UserCoupon.REASON_UNKNOWN_USER,
    NoCoupon.NOT_STARTED: pb.UserCoupon.REASON_NOT_STARTED,
    NoCoupon.EXPIRED: pb.UserCoupon.REASON_EXPIRED,
}


class CouponCalls:
    def __init__(self, app: App) -> None:
        self._models = app.models

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {"GetCoupons": Method(self.get_coupons, executors.answers)}

    def get_coupons(self, request: pb.GetCouponsRequest, call: Call) -> pb.GetCouponsResponse:
        check_at_most(len(request.user_ids), MAX_BATCH, "items", "user_ids")
        reply = pb.GetCouponsResponse()
        add = reply.coupons.add
        dictionary = self._models().find(KIND, CouponDictionary)
        if dictionary is None:
            call.fallbacks.append("NO_CAMPAIGN")
            reply.message = "no campaign is promoted. Run `shunlu coupons plan` with --promote."
            for user_id in request.user_ids:
                add(user_id=user_id, reason=pb.UserCoupon.REASON_NO_CAMPAIGN)
            return reply
        reply.campaign, reply.dictionary = dictionary.campaign.name, dictionary.name
        reply.end_time.seconds = int(dictionary.campaign.ends_s)
        for user_id in request.user_ids:
            found = dictionary.coupon_of(user_id, call.now_s)
            if isinstance(found, str):
                add(user_id=user_id, coupon=found)
            else:
                add(user_id=user_id, reason=_REASONS[found])
        return reply
