"""Raises an alert for a call for help in chat or in a call. It is never withdrawn or held back."""

from collections.abc import Sequence

from msgspec.structs import replace

from shunlu.geo import Place
from shunlu.safety.chat.model import CHAT
from shunlu.safety.conversation import Contact
from shunlu.safety.cues import Cue
from shunlu.safety.explanations import Reason
from shunlu.safety.watch.alerts import Alert, AlertKind
from shunlu.safety.watch.measuring import place_of
from shunlu.safety.watch.trip import WatchedTrip
from shunlu_kernels.trace_points import Rows

# Whoever still asks for help after this long gets another alert.
EPISODE_S = 300
_DISTRESS = int(Cue.DISTRESS)


def distress_alerts(trip: WatchedTrip, windows: Rows | None) -> list[Alert]:
    """Returns the trip's distress alerts, old and new, with the car's place at their times."""
    unmatched = [alert for alert in trip.alerts if alert.kind is AlertKind.DISTRESS]
    earlier = trip.history.alerts if trip.history else ()
    alerts: list[Alert] = []
    for contact, reason in _calls_for_help(trip):
        time_s = contact.time_s
        if _of_episode(alerts, time_s) or _of_episode(earlier, time_s):
            continue
        if known := _of_episode(unmatched, time_s):
            unmatched.remove(known)
        id = known.id if known else trip.next_alert_id(AlertKind.DISTRESS)
        alert = Alert(id, trip.id, AlertKind.DISTRESS, time_s, time_s, None, None, (reason,))
        alerts.append(replace(alert, source=CHAT) if contact.corrected & _DISTRESS else alert)
    return [replace(each, place=_place(trip, windows, each.time_s)) for each in alerts + unmatched]


def _calls_for_help(trip: WatchedTrip) -> list[tuple[Contact, Reason]]:
    found = [
        (each, Reason("ASKED_FOR_HELP", f"The {each.party} asked for help in a message."))
        for each in trip.conversation.messages or ()
        if each.cues & _DISTRESS
    ]
    found += [
        (each, Reason("ASKED_FOR_HELP", "Someone asked for help in a call."))
        for each in trip.conversation.calls or ()
        if each.cues & _DISTRESS
    ]
    return sorted(found, key=lambda each: each[0])


def _of_episode(alerts: Sequence[Alert], time_s: float) -> Alert | None:
    distress = (each for each in alerts if each.kind is AlertKind.DISTRESS)
    return next((each for each in distress if abs(each.time_s - time_s) < EPISODE_S), None)


def _place(trip: WatchedTrip, windows: Rows | None, time_s: float) -> Place | None:
    if windows is None or not len(windows):
        return None
    return place_of(windows[max(int((windows["ms"] <= trip.ms(time_s)).sum()) - 1, 0)])
