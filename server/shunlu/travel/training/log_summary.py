"""What a command prints about a log: its size, its faults, and the signals that it lacks."""

from shunlu.travel.actions import FACETS, ActionKind
from shunlu.travel.training.log import ActionLog

_FAULTS = {
    "repeated": "rows are duplicates, and are dropped",
    "out_of_order": "rows are earlier than the row above; the log is sorted by time",
    "unknown_item": "actions are on items outside the catalogue. They stay in their users' "
    "histories, and are never predicted",
    "purchase_without_click": "purchases have no click before them. Each counts, and in the funnel "
    "it implies its click",
}


def missing_signals(log: ActionLog) -> list[str]:
    kinds, items = log.kinds(), log.catalogue.items
    actions = [action for _, action in log.entries]
    has = {
        "impressions": ActionKind.VIEW in kinds,
        "clicks": ActionKind.CLICK in kinds,
        "micro actions": bool(kinds & {ActionKind.REVIEW, ActionKind.QUESTION, ActionKind.CHAT}),
        "carts and wishes": bool(kinds & {ActionKind.CART, ActionKind.WISH}),
        "purchases": ActionKind.BUY in kinds,
        "searches": ActionKind.SEARCH in kinds,
        "users' places": any(
            (log.catalogue.find(action.item_id) or action).place or action.place
            for action in actions
            if action.kind in (ActionKind.LOCATION, ActionKind.VISIT)
        ),
        "trip dates": any(action.start_s is not None for action in actions),
        "times of day": len({action.time_s % 3600 for action in actions}) > 1
        or len({action.time_s % 86400 for action in actions}) > 2,
        "traits": any(action.traits for action in actions),
        "items' places": any(item.place for item in items),
        "prices": any(item.price is not None for item in items),
        **{facet: any(item.topics[at] for item in items) for at, facet in enumerate(FACETS)},
    }
    return [signal for signal, is_present in has.items() if not is_present]


def describe_log(log: ActionLog) -> list[str]:
    users = len({user_id for user_id, _ in log.entries})
    lines = [
        f"{len(log.entries):,} actions by {users:,} users, on {len(log.catalogue):,} items.",
        *log.notes,
        *(f"{log.counts[k]:,} {text}." for k, text in _FAULTS.items() if log.counts[k]),
    ]
    if missing := missing_signals(log):
        lines.append(f"The log lacks: {', '.join(missing)}. All of these are optional.")
    return lines
