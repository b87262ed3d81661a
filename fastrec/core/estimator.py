"""How a model holds what it has learnt, so that it can serve while it is being fitted again.

A fit runs on a fresh copy of the model, which is then sealed: that copy is the fitted state. The object that the
user holds only points to it. A public call takes the pointer once, and runs every hook on the state.
"""

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from fastrec._checks import Threads, check
from fastrec.core import registry
from fastrec.core.parameters import Parameters, check_params, defaults_of
from fastrec.core.state import unpickled, without_derived
from fastrec_kernels.runtime import threads

Fitted = TypeVar("Fitted", bound="Estimator")


class Estimator(Parameters):
    n_threads: Threads = None

    subclasses: ClassVar[dict[str, type[Any]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Estimator.subclasses[saved_name(cls)] = cls

    def __setattr__(self, name: str, value: Any) -> None:
        """Assigning to a fitted model makes a new state too, so calls under way keep the old one."""
        if vars(self).get("_state") is None or name in defaults_of(type(self)):
            super().__setattr__(name, value)
            return
        with turn_of(self):
            changed = object.__new__(type(self))
            vars(changed).update(without_derived(self._state))
            setattr(changed, name, value)
            adopt(self, changed)

    def __getstate__(self) -> dict[str, Any]:
        attributes = without_derived(self)
        attributes.pop("_turns", None)
        if attributes.get("_state") is None:
            return attributes
        return {**self.get_params(), "_state": attributes["_state"]}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if attributes.get("_state") is not None:
            adopt(self, attributes["_state"])
        vars(self).update(unpickled(attributes))

    _state: ClassVar[Any] = None  # on a fitted model its state; None on that state itself


def saved_name(cls: type) -> str:
    return cls.__name__ if cls.__module__.startswith("fastrec.") else f"{cls.__module__}.{cls.__qualname__}"


def is_fitted(model: Estimator) -> bool:
    return "_state" in vars(model)


def turn_of(model: Estimator) -> Any:
    """The lock that makes a model's updates take turns. A forked child has a new one."""
    return vars(model).setdefault("_turns", {}).setdefault(os.getpid(), threading.RLock())


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def adopt(model: Fitted, state: Fitted) -> Fitted:
    """Seal a finished fit and make it the model's, in one assignment."""
    vars(state)["_state"] = None
    shown = {name: _read_only(value) for name, value in without_derived(state).items()}
    own = {name: value for name, value in vars(model).items() if name == "_turns" or name in defaults_of(type(model))}
    object.__setattr__(model, "__dict__", {**shown, **own, "_state": state})
    return model


@contextlib.contextmanager
def refitting(model: Fitted) -> Iterator[Fitted]:
    """Yield an unfitted copy to learn on. If that ends well, the model takes it as its state."""
    if is_fitted(model) and model._state is None:
        raise RuntimeError("A fitted state never changes; fit a clone() of it")
    with turn_of(model):
        fresh = model.clone()
        check_params(fresh)
        with threads.limit(model.n_threads):
            yield fresh
        adopt(model, fresh)


def state_of(model: Fitted) -> Fitted:
    """The model as its latest fit left it. Whatever is asked of this answers from that one fit."""
    if not is_fitted(model):
        raise ValueError(f"This {type(model).__name__} is not fitted; call fit first")
    state = model._state
    if state is None:
        return model
    own, fitted = vars(model), vars(state)
    for name in defaults_of(type(model)):
        now, then = own[name], fitted[name]
        if now is not then and name != "n_threads" and not np.array_equal(now, then):
            raise ValueError(f"{name} has changed since this {type(model).__name__} was fitted; call fit again")
    return state


class serving(Generic[Fitted]):
    """Yield the fitted state, with the model's thread count in force. A generator would add a tenth to ``top``."""

    def __init__(self, model: Fitted) -> None:
        self.state, self.limit = state_of(model), None
        if model.n_threads is not None and self.state is not model:
            check("n_threads", model.n_threads, Threads)
            self.limit = threads.limit(model.n_threads)

    def __enter__(self) -> Fitted:
        if self.limit:
            self.limit.__enter__()
        return self.state

    def __exit__(self, *failure: Any) -> None:
        if self.limit:
            self.limit.__exit__(*failure)


def lacking(model: Estimator, ability: str, hook: str) -> NotImplementedError:
    """The error for a missing ability, which names the models that have it."""
    base = next(cls for cls in reversed(type(model).__mro__) if hook in vars(cls))
    classes = map(registry.resolve, registry.MODELS)
    able = [cls.__name__ for cls in classes if getattr(cls, hook, None) not in (None, getattr(base, hook))]
    return NotImplementedError(f"{model!r} cannot {ability}. These models can: {', '.join(able)}.")
