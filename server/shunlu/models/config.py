"""Reads a model's configuration from its manifest, and reports a malformed model as BAD_MODEL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from shunlu.errors import InvalidInput
from shunlu.models.repository import Version

Config = TypeVar("Config", bound=msgspec.Struct)

# Saved models name the version of their format with one of these keys, depending on their kind.
_VERSION_KEYS = ("layout_version", "layout", "version")


def config_of(
    version: Version, kind: type[Config], layout_version: int, section: str | None = None
) -> Config:
    """Converts the parameters, or one section of them, if they have the expected layout version."""
    parameters = version.manifest.parameters
    if section:
        if not isinstance(parameters.get(section), dict):
            message = f"{version} is no {section}: its manifest has no such part."
            raise InvalidInput("BAD_MODEL", message)
        parameters = parameters[section]
    if any(parameters.get(key, layout_version) != layout_version for key in _VERSION_KEYS):
        raise InvalidInput("BAD_MODEL", f"{version} cannot be read: it needs a newer shunlu.")
    try:
        return msgspec.convert(parameters, kind)
    except msgspec.ValidationError as error:
        message = f"{version} cannot be read: it has a damaged manifest: {error}."
        raise InvalidInput("BAD_MODEL", message) from error


@contextmanager
def reading_arrays(version: Version) -> Iterator[None]:
    """Turns what a loader raises on a missing or malformed array into BAD_MODEL."""
    try:
        yield
    except (LookupError, ValueError, TypeError, msgspec.MsgspecError) as error:
        message = f"{version} has missing or wrong arrays: {error}."
        raise InvalidInput("BAD_MODEL", message) from error
