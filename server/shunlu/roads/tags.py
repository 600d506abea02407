"""Looks up an OpenStreetMap object's tags in tables of keys and values."""

from shunlu.roads.access import Tags
from shunlu.roads.conditions import Times, when_permitted


def first_of(tags: Tags, *keys: str) -> str:
    return next((tags[key] for key in keys if key in tags), "")


def any_of(tags: Tags, table: dict[str, set[str]]) -> bool:
    return any(tags.get(key) in values for key, values in table.items())


def any_but(tags: Tags, table: dict[str, set[str]]) -> bool:
    return any(key in tags and tags[key] not in values for key, values in table.items())


def keeps_hours(tags: Tags) -> bool:
    return when_permitted(tags.get("opening_hours", "24/7")).times != Times.ALWAYS
