"""Checks of keyword values. A parameter's annotation is its rule, so each rule is written once."""

import difflib
import functools
import inspect
import math
import numbers
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

Params = ParamSpec("Params")
Result = TypeVar("Result")


def memoized(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """``functools.cache``, but with the function's own signature, by which type checkers accept a class."""
    return functools.cache(function)  # type: ignore[return-value]


@dataclass(frozen=True)
class Between:
    low: float
    high: float = math.inf
    inclusive: bool = True

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high if self.inclusive else self.low < value < self.high

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"of at least {self.low:,}" if self.inclusive else f"above {self.low:,}"
        return f"from {self.low:,} to {self.high:,}" if self.inclusive else f"between {self.low} and {self.high}"


@dataclass(frozen=True)
class Lasting:
    """Marks text that must be a duration."""

    def __contains__(self, value: str) -> bool:
        import pandas as pd

        try:
            return value[-1:].isalpha() and pd.Timedelta(value).total_seconds() >= 1
        except ValueError:
            return False

    def __str__(self) -> str:
        return "such as '50D', a duration of a second or more with its unit"


Duration = Annotated[str, Lasting()]
Count = Annotated[int, Between(1)]
Epochs = Annotated[int, Between(1, 1_000_000)]
FactorCount = Annotated[int, Between(1, 2048)]
Positive = Annotated[float, Between(0, inclusive=False)]
NonNegative = Annotated[float, Between(0)]
Share = Annotated[float, Between(0, 1)]
Fraction = Annotated[float, Between(0, 1, inclusive=False)]
Seed = Annotated[int, Between(0)] | None
Threads = Annotated[int, Between(1, 1024)] | None
Jobs = int | None

_KINDS: dict[Any, tuple[Any, str]] = {
    int: (numbers.Integral, "an integer"),
    float: (numbers.Real, "a number"),
    bool: (bool | np.bool_, "True or False"),
    str: (str, "a string"),
    type(None): (type(None), "None"),
}


def _unmet(value: Any, rule: Any) -> str | None:
    """What the rule asks for, if the value fails it. A type that is not ours to judge passes."""
    origin, args = get_origin(rule), get_args(rule)
    if origin in (Union, types.UnionType):
        wants = [_unmet(value, option) for option in args]
        return " or ".join(filter(None, wants)) if all(wants) else None
    if origin is Literal:
        return None if isinstance(value, str) and value in args else ", ".join(map(repr, args))
    if origin is Annotated and isinstance(args[1], Between | Lasting):
        return f"{_KINDS[args[0]][1]} {args[1]}" if _unmet(value, args[0]) or value not in args[1] else None
    if origin is Callable:
        return None if callable(value) else "a function"
    if rule not in _KINDS:
        return None
    kind, name = _KINDS[rule]
    if not isinstance(value, kind) or (rule is not bool and isinstance(value, bool)):
        return name
    return "a finite number" if rule is float and not math.isfinite(value) else None


def check(name: str, value: Any, rule: Any) -> None:
    if wanted := _unmet(value, rule):
        raise ValueError(f"{name} must be {wanted}, not {value!r}")


@memoized
def rules_of(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(function, include_extras=True)
    except NameError:  # a user's class may name types that exist only for its type checker
        return {}


def checked(function: Callable[Params, Result]) -> Callable[Params, Result]:
    """Check a function's arguments against their annotations at each call."""
    names = list(inspect.signature(function).parameters)
    rules = {name: rule for name, rule in rules_of(function).items() if rule is not Any}

    @functools.wraps(function)
    def wrapper(*args: Params.args, **kwargs: Params.kwargs) -> Result:
        for name, value in (*zip(names, args, strict=False), *kwargs.items()):
            if name in rules:
                check(name, value, rules[name])
        return function(*args, **kwargs)

    return wrapper


def unknown_name(kind: str, name: object, known: Iterable[object]) -> ValueError:
    """The error for a name that is not among those known, with the likely meaning."""
    choices = [str(choice) for choice in known]
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    hint = f" Did you mean {by_lower[close[0]]!r}?" if close else ""
    return ValueError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices[:40]) or 'none'}.")
