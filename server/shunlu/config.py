"""Settings come from a TOML file, then SHUNLU_* variables, then flags. Later ones win."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from shunlu.errors import InvalidInput

_PREFIX = "SHUNLU_"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Root = TypeVar("Root", bound=Section)


def load_settings(root: type[Root], file: Path | None, flags: Mapping[str, Any]) -> Root:
    """A flag that is None was not given."""
    from_file = _read_toml(file) if file else {}
    for name in os.environ:
        if name.startswith(_PREFIX) and not _exists(root, name.removeprefix(_PREFIX).lower()):
            raise InvalidInput("BAD_SETTING", "there is no such setting.", name)

    class Layered(root, BaseSettings):  # type: ignore[valid-type,misc]
        # An empty variable counts as unset. As a path it would mean the working directory.
        model_config = SettingsConfigDict(
            env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True
        )

        @classmethod
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,
            file_secret_settings: PydanticBaseSettingsSource,
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return init_settings, env_settings, InitSettingsSource(settings_cls, from_file)

    try:
        return Layered(**{name: value for name, value in flags.items() if value is not None})
    except SettingsError as error:
        raise InvalidInput("BAD_SETTING", f"{error}; a list is written in JSON.") from error
    except ValidationError as error:
        # Without the values, since one may be a token.
        first = error.errors()[0]
        why = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        field = ".".join(map(str, first["loc"]))
        raise InvalidInput("BAD_SETTING", f"{why.removeprefix('Value error, ')}.", field) from None


def _exists(section: Any, path: str) -> bool:
    key, _, rest = path.partition("__")
    field = getattr(section, "model_fields", {}).get(key)
    return field is not None and (not rest or _exists(field.annotation, rest))


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InvalidInput("BAD_SETTING", f"{file} cannot be read: {error}") from error
