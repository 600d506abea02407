"""Decides from its access tags whether, and on which dates, a car may use a way or a node."""

from collections.abc import Container, Iterable
from enum import IntEnum
from typing import NamedTuple

from shunlu.roads.conditions import CAR, Times, clauses, other_dates, when_banned, when_permitted
from shunlu.roads.notes import Note

Tags = dict[str, str]


class Access(IntEnum):
    NO = 0
    PRIVATE = 1
    DESTINATION = 2
    YES = 3


# The most specific first.
VEHICLES = ("motorcar", "motor_vehicle", "vehicle")
ACCESS = {
    **dict.fromkeys(["yes", "permissive", "designated", "public", *VEHICLES], Access.YES),
    **dict.fromkeys(["destination", "delivery", "customers", "customer"], Access.DESTINATION),
    **dict.fromkeys(["visitors", "discouraged", "unknown"], Access.DESTINATION),
    **dict.fromkeys(["private", "permit", "residents"], Access.PRIVATE),
    **dict.fromkeys(["no", "agricultural", "forestry", "emergency", "military"], Access.NO),
    **dict.fromkeys(["psv", "bus", "taxi", "share_taxi", "minibus", "hov"], Access.NO),
    **dict.fromkeys(["foot", "official", "restricted"], Access.NO),
}
# Values of a limit of size that give no figure.
NO_FIGURE = {"none", "default", "below_default", "no", "no_sign", "unsigned", "no_indications"}


class Permission(NamedTuple):
    access: Access
    # Of the dates on which no car may pass.
    ban_schedules: tuple[str, ...] = ()


def permission(
    tags: Tags, keys: tuple[str, ...], default: Access, bans: Iterable[str], notes: set[Note]
) -> Permission:
    """Reads `keys`, the most specific first, and their conditional forms.

    `bans` are the conditions of further bans. What is approximated is added to `notes`.
    """
    access, timed = default, [(Access.NO, condition) for condition in bans]
    grants = []
    for key in keys:
        for value, condition in clauses(conditional(tags, key)):
            timed.append((_access(value, notes), condition))
            # A time for deliveries or for permit holders does not open a road to a carpool.
            if timed[-1][0] == Access.YES or "destination" in value:
                grants.append(timed[-1])
        if tags.get(key):
            access = _access(tags[key], notes)
            break
    access, schedules = _granted(access, grants, default == Access.YES, notes)
    for limited, condition in timed:
        if limited >= access:
            continue
        when = when_banned(condition)
        if when.schedule and (limited == Access.NO or access == Access.YES):
            schedules += (when.schedule,)
        if when.times == Times.ALWAYS:
            access = limited
        elif when.times in (Times.WEEKLY, Times.UNREADABLE):
            access = min(access, Access.DESTINATION)
            notes.add(Note.WEEKLY_BAN if when.times == Times.WEEKLY else Note.UNREADABLE_CONDITION)
    return Permission(access, schedules)


def is_too_small(tags: Tags, direction: str, notes: set[Note]) -> bool:
    """Tells whether a limit of height, width, length or weight keeps a car out."""
    for size, (car, parse) in CAR.items():
        for key in (f"max{size}", f"max{size}:physical", f"max{size}:{direction}"):
            if key not in tags or tags[key] in NO_FIGURE:
                continue
            # A limit of zero is a slip.
            if not (limit := parse(tags[key])):
                notes.add(Note.UNREADABLE_LIMIT)
            elif limit < car:
                notes.add(Note.TOO_SMALL)
                return True
    return False


def conditional(tags: Tags, key: str) -> str:
    """Returns the key's conditional tag. Mappers put a direction on either side of the suffix."""
    name, _, direction = key.partition(":")
    return tags.get(f"{key}:conditional") or tags.get(f"{name}:conditional:{direction}", "")


def conditions_of(tags: Tags, key: str, values: Container[str]) -> list[str]:
    """Returns the conditions under which the key takes one of the values."""
    return [condition for value, condition in clauses(conditional(tags, key)) if value in values]


def _granted(
    access: Access, grants: list[tuple[Access, str]], is_road: bool, notes: set[Note]
) -> Permission:
    """Applies conditional permissions. None opens a road to through traffic outside its times."""
    whens = [(to, when_permitted(condition)) for to, condition in grants if to > access]
    access = max([access, *(to for to, when in whens if when.times == Times.ALWAYS)])
    whens = [(to, when) for to, when in whens if to > access and when.times != Times.NEVER]
    if any(when.times == Times.UNREADABLE for _, when in whens):
        notes.add(Note.UNREADABLE_CONDITION)
    if access == Access.NO:
        if dated := [(to, when.schedule) for to, when in whens if when.times == Times.DATED]:
            return Permission(min(dated)[0], (other_dates(schedule for _, schedule in dated),))
        if is_road and any(when.times == Times.WEEKLY for _, when in whens):
            notes.add(Note.WEEKLY_BAN)
            return Permission(Access.DESTINATION)
    if whens:
        notes.add(Note.UNUSED_PERMISSION)
    return Permission(access)


def _access(text: str, notes: set[Note]) -> Access:
    values = [value.strip().lower() for value in text.replace(",", ";").split(";")]
    if not any(value in ACCESS for value in values):
        notes.add(Note.UNKNOWN_ACCESS)
    return max(ACCESS.get(value, Access.NO) for value in values)
