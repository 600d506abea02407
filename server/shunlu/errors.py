"""The errors that reach a user. Anything else is a bug."""

from collections.abc import Callable, Iterable, Sequence
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")


class ShunluError(Exception):
    """`reason` is for programs, such as OFF_ROAD; the message is for people."""

    def __init__(self, reason: str, message: str, field: str = "") -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.reason = reason
        self.field = field

    def __reduce__(self) -> tuple[object, ...]:
        """Makes the error picklable, so that a task on another machine can raise it."""
        return type(self), (self.reason, *self.args), self.__dict__


class InvalidInput(ShunluError):
    """A field, file or setting is wrong, and sending it again will not help."""


class NotFound(ShunluError):
    """No stored item has that id."""


class Unsupported(ShunluError):
    """The request is sound, but the server as it was started cannot answer it."""


class Exhausted(ShunluError):
    """A limit on room or rate is reached. The same request may succeed later."""


class Unavailable(ShunluError):
    """Something that the server needs, such as its port or its store, cannot be used."""


class Unauthenticated(ShunluError):
    """The caller has not shown who it is."""


class Forbidden(ShunluError):
    """The caller's role does not allow it."""


def attempt(
    step: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result | InvalidInput:
    """Returns the step's result or its error, so that one bad item does not fail its batch."""
    try:
        return step(*args, **kwargs)
    except InvalidInput as error:
        # Without its frames, which would keep the whole batch alive.
        return error.with_traceback(None)


def map_valid(
    items: Sequence[Item | ShunluError],
    step: Callable[[list[Item]], Iterable[Result | ShunluError]],
) -> list[Result | ShunluError]:
    """Runs `step` once, on the items that are not errors. Each error keeps its position."""
    results = iter(step([item for item in items if not isinstance(item, ShunluError)]))
    return [item if isinstance(item, ShunluError) else next(results) for item in items]
