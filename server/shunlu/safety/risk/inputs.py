"""Says which features of a booking are checked against the training set, and for what."""

from collections.abc import Collection, Mapping, Sequence

from shunlu.models.distribution import Distribution
from shunlu.models.input_checks import is_expected
from shunlu.models.monitor import NO_FAULTS, InputFaults, InputMonitor
from shunlu.safety.conversation import CALL_FEATURES, CHAT_FEATURES
from shunlu.safety.risk.booking import HISTORY_FEATURES

COORDINATES = ("pickup_lat", "pickup_lng", "dropoff_lat", "dropoff_lng")
DERIVED = ("ride_m", "lead_s")
"""Each comes from two fields, so a server names it only when it is out of range."""
CLOCKS = {
    "pickup_time": ("pickup_hour", "pickup_weekday"),
    "booked_time": ("booked_hour", "booked_weekday"),
}
HISTORIES = {f"{party}_history": names for party, names in HISTORY_FEATURES.items()}
CONVERSATIONS = {"chat": CHAT_FEATURES, "calls": CALL_FEATURES}


def indicators(fields: Mapping[str, Sequence[str]], features: Collection[str]) -> dict[str, str]:
    """Maps one feature of each field to the field. The feature is blank when the field is.

    Such a field is checked only for being there: clocks turn, and counts grow with time.
    """
    used = {field: [n for n in names if n in features] for field, names in fields.items()}
    return {names[0]: field for field, names in used.items() if names}


class BookingMonitor(InputMonitor):
    """`own` are the features that come from attributes. A model with no `trained` is unchecked."""

    def __init__(
        self,
        model: str,
        names: Sequence[str],
        trained: Mapping[str, Distribution],
        own: Collection[str],
    ) -> None:
        self._fields = indicators(CLOCKS | HISTORIES | CONVERSATIONS, trained)
        checked = [name for name in (*COORDINATES, *DERIVED, *own) if name in trained]
        checked += (name for name in self._fields if is_expected(trained[name]))
        # Recent calls share their hour and their day, which is no drift.
        clocks = {name for features in CLOCKS.values() for name in features}
        steady = {name: each for name, each in trained.items() if name not in clocks}
        super().__init__(model, names, steady, checked)

    def faults(self, row: Sequence[float]) -> InputFaults:
        if (found := super().faults(row)) is NO_FAULTS:
            return found
        return InputFaults(
            tuple(self._fields.get(name, name) for name in found.missing if name not in DERIVED),
            tuple(name for name in found.out_of_range if name not in self._fields),
        )
