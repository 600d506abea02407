"""Finds which of an order's features each feature of an imported model is."""

from collections import Counter

from shunlu.errors import InvalidInput
from shunlu.eta.features import ATTRIBUTE_PREFIX, PRICE, PROMISED_LEAD, feature_groups
from shunlu.eta.files import DELIVERY_COLUMNS
from shunlu.eta.orders import RANGES
from shunlu.eta.predictors import TEXTS
from shunlu.eta.stages import MILESTONES, Span, spans_between
from shunlu.features.attributes import checked_attributes, number_of
from shunlu.learning.imported import ImportedModel
from shunlu.learning.importing.marginals import thresholds_of
from shunlu.tables.columns import bare, listed

GROUPS = feature_groups([Span("total", 0, 0)], [PROMISED_LEAD])
_DECIMAL_HOUR = "decimal_hour"
_EVERY_PROFILE = [
    name
    for group in feature_groups(spans_between(range(len(MILESTONES)))).values()
    for name in group
    if name in ("merchant_code", "usual_wait_s") or name.endswith("_trust") or "_slowness_" in name
]
_SUPPLIED = {
    bare(name): name
    for name in (*(name for group in GROUPS.values() for name in group), *TEXTS, PRICE)
    if name not in _EVERY_PROFILE
} | {bare(_DECIMAL_HOUR): _DECIMAL_HOUR}
_NEVER = {
    **{bare(c.name): "is no number, or is not known at placing" for c in DELIVERY_COLUMNS},
    **{bare(name): "is a profile, which only `shunlu eta train` makes" for name in _EVERY_PROFILE},
}


def served_names(model: ImportedModel) -> tuple[list[str], list[str]]:
    """Returns our name for each of the model's features, and notes on how they were read."""
    names, faults, bare_keys, notes = [], [], [], []
    for theirs in model.schema.names:
        if theirs.casefold().startswith(ATTRIBUTE_PREFIX):
            names.append(ATTRIBUTE_PREFIX + theirs[len(ATTRIBUTE_PREFIX) :])
        elif name := _SUPPLIED.get(bare(theirs)):
            words = () if name in TEXTS else model.schema.codes.get(theirs, ())
            if word := next((each for each in words if number_of(each) is None), None):
                faults.append(f"{theirs} is a number here, and has the category {word!r}")
            if name in ("hour", _DECIMAL_HOUR):
                has_fractions = name == _DECIMAL_HOUR or _has_fractions(model, theirs)
                name = "hour" if has_fractions else "hour_of_day"
                minutes = "with its minutes as a fraction" if name == "hour" else "a whole number"
                notes.append(f"{theirs} is the local hour of placed_at, {minutes}.")
            elif name == "weekday":
                if _reaches_seven(model, theirs):
                    faults.append(
                        f"{theirs} runs from 0 for Monday to 6 here, and reaches 7 in the model "
                        f"(to send your own as an attribute, give --column order.{theirs}={theirs})"
                    )
                notes.append(f"{theirs} runs from 0 for Monday to 6 for Sunday.")
            names.append(name)
        elif why := _NEVER.get(bare(theirs)):
            faults.append(f"{theirs} {why}")
        elif theirs.casefold().startswith(("trip.", "request.")):
            faults.append(f"{theirs} is an attribute that only a match has")
        else:
            names.append(ATTRIBUTE_PREFIX + theirs)
            bare_keys.append(theirs)
    faults += [f"{name} is there {n} times" for name, n in Counter(names).items() if n > 1]
    if faults:
        message = f"a server cannot supply these features of a delivery: {'; '.join(faults)}."
        raise InvalidInput("UNKNOWN_FEATURE", message)
    keys = (n.removeprefix(ATTRIBUTE_PREFIX) for n in names if n.startswith(ATTRIBUTE_PREFIX))
    checked_attributes(dict.fromkeys(keys, ""), "features")
    if bare_keys:
        notes.append(
            f"These are no fields of a delivery, so they are read from its attributes: "
            f"{listed(bare_keys)}."
        )
    return names, notes


def is_read_as_written(name: str) -> bool:
    """Says whether a table's column of that name holds just what the model will be fed."""
    ours = _SUPPLIED.get(bare(name))
    return ours in (*TEXTS, *RANGES) if ours else bare(name) not in _NEVER


def _has_fractions(model: ImportedModel, name: str) -> bool:
    """Trees that learnt whole hours split only at whole and half hours."""
    return any(0.001 < 2 * cut % 1 < 0.999 for cut in _cuts(model, name) if 0 < cut < 24)


def _reaches_seven(model: ImportedModel, name: str) -> bool:
    """Between 5 and 6, no library puts its threshold above 6."""
    return "7" in model.schema.codes.get(name, ()) or max(_cuts(model, name), default=0) > 6.25


def _cuts(model: ImportedModel, name: str) -> list[float]:
    """Returns the trees' thresholds, or an exact range. Any other model's range is an estimate."""
    if model.forest:
        return list(thresholds_of(model.forest).get(model.schema.names.index(name), ()))
    known = model.inputs.get(name)
    return [known.high] if known and known.high and model.library == "LightGBM" else []
