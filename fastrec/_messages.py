"""Error and warning texts that hold the options which they suggest as data."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple


class Option(NamedTuple):
    """A keyword to pass, with the value to give it unless that is the user's to choose."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return f"{self.name}={'' if self.value is ... else repr(self.value)}"


class Message(str):
    """Text and options in turn. It reads as Python, and the command line spells the options its own way.

    >>> Message("The date is ambiguous; pass ", Option("dayfirst", True))
    'The date is ambiguous; pass dayfirst=True'
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, *parts: "str | Option") -> "Message":
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(each for part in parts for each in (part.parts if isinstance(part, Message) else [part]))
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts

    def spelled(self, spell: Callable[[Option], str]) -> str:
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)


def message_of(error: BaseException) -> Message:
    """What an error or a warning says, with its options if it has any."""
    given = error.args[0] if len(error.args) == 1 else None
    return given if isinstance(given, Message) else Message(str(error))


def printable(value: Any) -> Any:
    """Text without control characters, which a terminal would obey."""
    if isinstance(value, tuple | list):
        value = ", ".join(map(str, value))
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda c: repr(c[0])[1:-1], value) if isinstance(value, str) else value
