"""Converts travel's protobuf messages to and from the domain's types."""

from google.protobuf.message import Message

from shunlu.errors import InvalidInput
from shunlu.geo import Datum, Place, checked_place
from shunlu.limits import check_at_most, check_id
from shunlu.rpc.services.converters import place_message, seconds, stamp
from shunlu.travel.actions import Action, ActionKind, Purpose, check_dates, checked, normalised
from shunlu.travel.calendar import Calendar
from shunlu.travel.catalogue import Catalogue
from shunlu.travel.interests import habits, interests, price_tier
from shunlu.travel.points import place_of
from shunlu.travel.recall import RecommendQuery
from shunlu.travel.settings import MAX_SHORTLIST
from shunlu.travel.state import Stage, TravellerState
from shunlu.travel.trips import TravelTrip, end_of
from shunlu.units import DAY_S
from shunlu.v1 import travel_pb2 as pb

MAX_AHEAD_S = 300

_KINDS = {kind.value: kind for kind in ActionKind}
_PURPOSES = {purpose.value: purpose for purpose in Purpose}
_Reply = pb.GetUserStateResponse


def parse_action(sent: pb.TravelAction, datum: Datum, now_s: float) -> tuple[str, Action]:
    check_id(sent.user_id, "user_id")
    if sent.kind not in _KINDS:
        raise InvalidInput("BAD_VALUE", "is unset, or unknown.", "kind")
    time_s = _time(sent, "time")
    if time_s is not None and time_s > now_s + MAX_AHEAD_S:
        message = f"is {time_s - now_s:,.0f} s ahead of the server's clock."
        raise InvalidInput("BAD_TIME", message, "time")
    action = Action(
        now_s if time_s is None else time_s,
        _KINDS[sent.kind],
        sent.item_id,
        _place(sent, datum),
        normalised(sent.category),
        normalised(sent.destination),
        normalised(sent.activity),
        start_s=_time(sent, "start_time"),
        end_s=_time(sent, "end_time"),
        purpose=_purpose(sent.purpose),
        traits=tuple(filter(None, map(normalised, sent.traits))),
    )
    return sent.user_id, checked(action)


def parse_query(sent: pb.RecommendRequest, datum: Datum, now_s: float) -> RecommendQuery:
    if sent.user_id:
        check_id(sent.user_id, "user_id")
    check_at_most(sent.limit, MAX_SHORTLIST, "items", "limit")
    return RecommendQuery(
        limit=sent.limit or RecommendQuery.limit,
        place=_place(sent, datum),
        trip=_planned_trip(sent.trip, datum, now_s) if sent.HasField("trip") else None,
        anywhere=sent.anywhere,
        category=normalised(sent.category),
        only_new=sent.only_new,
    )


def state_message(
    state: TravellerState, catalogue: Catalogue, calendar: Calendar, datum: Datum
) -> _Reply:
    def trip(each: TravelTrip) -> pb.TravelTrip:
        return pb.TravelTrip(
            place=place_message(each.place, datum) if each.place else None,
            destination=each.destination,
            start_time=stamp(each.start_s),
            end_time=stamp(each.end_s),
            purpose=pb.TravelTrip.Purpose.ValueType(each.purpose(calendar)),
            item_ids=each.item_ids,
        )

    categories, destinations, activities = (
        [_Reply.Interest(name=name, weight=weight) for name, weight in facet]
        for facet in interests(state, catalogue)
    )
    return _Reply(
        kept_actions=len(state.traveller.actions),
        is_new=state.stage is Stage.NEW,
        stage=_Reply.Stage.ValueType(state.stage),
        whereabouts=_Reply.Whereabouts.ValueType(state.whereabouts),
        home=place_message(home, datum) if (home := place_of(state.home)) else None,
        traits=state.traveller.profile.traits,
        trips=map(trip, state.trips),
        phase=_Reply.Phase.ValueType(state.phase),
        trip=trip(state.trip) if state.trip else None,
        categories=categories,
        destinations=destinations,
        activities=activities,
        price_tier=_Reply.PriceTier.ValueType(price_tier(state)),
        repurchase_rate=state.repurchase_rate,
        habits=(
            _Reply.Habit(
                item_id=habit.item_id,
                destination=habit.destination,
                period_days=habit.period_s / DAY_S,
                next_time=stamp(habit.next_s),
                times=habit.times,
            )
            for habit in habits(state)
        ),
    )


def _planned_trip(sent: pb.TravelTrip, datum: Datum, now_s: float) -> TravelTrip:
    start_s, end_s = _time(sent, "start_time", "trip.") or now_s, _time(sent, "end_time", "trip.")
    check_dates(start_s, end_s, "trip.")
    if end_of(start_s, end_s) < now_s:
        raise InvalidInput("BAD_TIME", "is over.", "trip")
    place, purpose = _place(sent, datum, "trip."), _purpose(sent.purpose, "trip.")
    return TravelTrip(start_s, end_of(start_s, end_s), place, normalised(sent.destination), purpose)


def _time(sent: Message, name: str, at: str = "") -> float | None:
    return seconds(getattr(sent, name), at + name) if sent.HasField(name) else None


def _purpose(sent: int, at: str = "") -> Purpose:
    if sent not in _PURPOSES:
        raise InvalidInput("BAD_VALUE", "is unknown.", f"{at}purpose")
    return _PURPOSES[sent]


def _place(
    sent: pb.TravelAction | pb.RecommendRequest | pb.TravelTrip, datum: Datum, at: str = ""
) -> Place | None:
    if not sent.HasField("place"):
        return None
    return checked_place(sent.place.lat, sent.place.lng, None, datum, f"{at}place")
