"""Keeping a forked child from inheriting a lock that a thread, which it does not inherit, was holding."""

import importlib
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar, overload

Value = TypeVar("Value")


def hold_during_forks(lock: Any) -> None:
    """Make a fork wait until no other thread has this re-entrant lock."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def renew_after_forks(renew: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=renew)


_importing = threading.RLock()
hold_during_forks(_importing)


def imported(name: str) -> Any:
    """A heavy module, on first use. A child that was forked half-way through would wait for it for ever."""
    with _importing:
        return importlib.import_module(name)


class derived(Generic[Value]):
    """A cached property with no lock. Two threads may both compute it, and then both get the first result."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.attrname, self.__doc__ = compute, compute.__name__, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> "derived[Value]": ...
    @overload
    def __get__(self, instance: object, owner: type) -> Value: ...
    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else vars(instance).setdefault(self.attrname, self.compute(instance))
