"""Flags that several commands share, declared once as the fields of a dataclass."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from inspect import Parameter
from typing import Any


def option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of each dataclass parameter, and hands the command the dataclass."""
    groups: dict[str, Any] = {}
    parameters: list[Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def with_groups(*arguments: Any, **flags: Any) -> None:
        for name, group in groups.items():
            given = [field.name for field in fields(group) if field.name in flags]
            flags[name] = group(**{flag: flags.pop(flag) for flag in given})
        command(*arguments, **flags)

    by_keyword = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in parameters]
    with_groups.__signature__ = inspect.Signature(by_keyword)  # type: ignore[attr-defined]
    with_groups.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_groups
